"""The closed loop: plan, run the first skill, look again."""

from pathlib import Path
from typing import Literal

import numpy as np

from palme_envs.grammar import Plan
from palme_envs.robots import Robot
from palme_policies.interfaces import Observation, Planner, Policy, Query, declared
from palme_policies.loading import default_policy, load_planner, load_robot, policy_maker
from palme_policies.planners import NoPlanner

Ending = Literal["done", "refused", "out of skills"]


class Agent:
    """A planner and a policy. It sees observations, never the environment.

    `act` is all that most callers need. To batch the planning of many agents, call its parts: `move`
    until it gives None, then `query`, the planner, and `follow`.
    """

    def __init__(self, planner: Planner, policy: Policy, robot: Robot, replan: bool = True) -> None:
        """Without `replan` the first plan runs to its end, blind."""
        self.planner, self.policy, self._robot, self._replan = planner, policy, robot, replan
        self.reset()

    @classmethod
    def load(
        cls,
        environment: str,
        model: str | Path = "small",
        planner: str = "model",
        policy: str | Path | None = None,
        replan: bool = True,
    ) -> "Agent":
        """The policy is by default the robot's learned one, or else its scripted one."""
        robot = load_robot(environment)
        make_policy = policy_maker(str(policy or default_policy(robot, planner)), robot)
        return cls(load_planner(planner, robot, model), make_policy(), robot, replan)

    def reset(self) -> None:
        self.steps: list[str] = []
        self.plan: Plan | None = None  # the latest
        self.ending: Ending | None = None
        self._moving = False
        if hasattr(self.policy, "new_episode"):
            self.policy.new_episode()

    @property
    def done(self) -> bool:
        return self.ending is not None

    @property
    def says_done(self) -> bool:
        """Otherwise whoever runs the episode ends it at the goal."""
        return not (self._robot.one_skill or isinstance(self.planner, NoPlanner))

    @property
    def refusal(self) -> str | None:
        return self.plan.refusal if self.plan else None

    def act(self, observation: Observation) -> np.ndarray:
        """The next action. Once the agent is done, or has refused, it holds still."""
        while not self.done:
            if (action := self.move(observation)) is not None:
                return action
            self.follow(self.remaining_plan() or self.planner.plan(*self.query(observation)))
        return np.zeros(self._robot.action_size, np.float32)

    def move(self, observation: Observation) -> np.ndarray | None:
        """The running skill's next action, or None when it is time to plan."""
        action = self.policy.act(declared(observation, self.policy)) if self._moving else None
        self._moving = action is not None
        return action

    def remaining_plan(self) -> Plan | None:
        """The rest of the first plan, for an agent that does not plan again."""
        return None if self._replan or self.plan is None else Plan(self.plan.skills[1:])

    def query(self, observation: Observation) -> Query:
        return Query(observation["instruction"], declared(observation, self.planner), tuple(self.steps))

    def follow(self, plan: Plan) -> None:
        """Starts the plan's first skill, or ends."""
        self.plan = plan
        if plan.refusal:
            self.ending = "refused"
        elif not plan.skills:
            self.ending = "done"
        elif len(self.steps) == self._robot.max_skills:
            self.ending = "out of skills"
        else:
            self.policy.start(plan.skills[0])
            self.steps.append(plan.skills[0])
            self._moving = True
