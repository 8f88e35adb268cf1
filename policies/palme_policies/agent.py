"""The closed loop: plan, run the first skill, look again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from palme_encoders.errors import InputError
from palme_envs.grammar import Plan, was_successful
from palme_envs.robots import Robot
from palme_policies.interfaces import Observation, Planner, Policy, Query, canonical, declared
from palme_policies.loading import default_policy, load_planner, load_robot, policy_maker
from palme_policies.planners import NoPlanner, plan_all

Ending = Literal["done", "refused", "out of skills"]


class Agent:
    """A planner and a policy. It sees observations, never the environment.

    `act` is all that most callers need. To batch the planning of many agents, call its parts: `move`
    until it gives None, then `query`, `plan_all` and `follow`.
    """

    def __init__(
        self, planner: Planner, policy: Policy, robot: Robot, replan: bool = True, retries: int | None = None
    ) -> None:
        """Without `replan` the first plan runs to its end, blind.

        With `retries`, the planner is asked after each skill whether it worked. One that did not is left out
        of its history, and tried again up to that many times before the planner chooses anew.
        """
        answers = hasattr(planner, "answer_batch")
        self.retries = robot.retries * bool(answers and planner.inputs) if retries is None else retries
        if self.retries < 0 or (self.retries and not answers):
            raise InputError("Retries cannot be negative, and need a planner that answers questions.")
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
        retries: int | None = None,
    ) -> "Agent":
        """The policy is by default the robot's learned one, or else its scripted one."""
        robot = load_robot(environment)
        make_policy = policy_maker(str(policy or default_policy(robot, planner)), robot)
        return cls(load_planner(planner, robot, model), make_policy(), robot, replan, retries)

    def reset(self) -> None:
        self.steps: list[str] = []
        self._moving = False
        self.begin("")
        if hasattr(self.policy, "new_episode"):
            self.policy.new_episode()

    def begin(self, instruction: str) -> None:
        """Starts on a goal, even the same one again, and keeps `steps`."""
        self.plan: Plan | None = None  # the latest
        self.ending: Ending | None = None
        self._instruction, self._first_step, self._retried = canonical(instruction), len(self.steps), 0
        self._history: list[str] = []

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

    def model_hash(self) -> str | None:
        model: Any = getattr(self.planner, "model", None)
        return model.hash() if hasattr(model, "hash") else None

    def policy_hash(self) -> str | None:
        pusher: Any = getattr(self.policy, "pusher", None)
        return pusher.hash() if hasattr(pusher, "hash") else None

    def act(self, observation: Observation) -> np.ndarray:
        """The next action. Once the agent is done, or has refused, it holds still until a new instruction."""
        self.new_plans: list[Plan] = []  # that this call followed
        while (action := self.move(observation)) is None and not self.done:
            plan = self.remaining_plan() or self.plan_all([self.query(observation)])[0]
            self.follow(plan)
            self.new_plans.append(self.plan or plan)
        return np.zeros(self._robot.action_size, np.float32) if action is None else action

    def move(self, observation: Observation) -> np.ndarray | None:
        """The running skill's next action, or None when it is time to plan.

        A new instruction lets the running skill finish, and is then planned for from an empty history.
        """
        if canonical(observation.get("instruction", "")) not in ("", self._instruction):
            self.begin(observation["instruction"])
        action = self.policy.act(declared(observation, self.policy)) if self._moving else None
        self._moving = action is not None
        return action

    def remaining_plan(self) -> Plan | None:
        """The rest of the first plan, for an agent that does not plan again."""
        return None if self._replan or self.plan is None else Plan(self.plan.skills[1:])

    def query(self, observation: Observation) -> Query:
        return Query(observation["instruction"], declared(observation, self.planner), tuple(self._history))

    def plan_all(self, queries: Sequence[Query]) -> list[Plan]:
        """Its own queries, or those of other agents with the same planner."""
        return plan_all(self.planner, queries, checks=self.retries > 0)

    def follow(self, plan: Plan) -> None:
        """Starts the plan's first skill, or ends."""
        if plan.after_failure:
            failed = self._history.pop()
            if self._retried < self.retries:
                plan = Plan((failed,), prompt=was_successful(failed), after_failure=True)
        self._retried = self._retried + 1 if plan.after_failure and self._retried < self.retries else 0
        self.plan = plan
        if plan.refusal:
            self.ending = "refused"
        elif not plan.skills:
            self.ending = "done"
        elif len(self.steps) - self._first_step == self._robot.max_skills:
            self.ending = "out of skills"
        else:
            self.policy.start(plan.skills[0])
            self.steps.append(plan.skills[0])
            self._history.append(plan.skills[0])
            self._moving = True
