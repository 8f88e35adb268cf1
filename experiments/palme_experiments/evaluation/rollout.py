"""The one rollout loop. Episodes run side by side so that a planner gets their queries in one batch."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from palme_encoders.errors import InputError
from palme_envs.grammar import Plan
from palme_envs.robots import Robot, with_senses
from palme_experiments.evaluation.episode import Decision, Episode, digest, png
from palme_policies import Agent, Query
from palme_policies.interfaces import ServerLost

MAX_ACTIONS = 5000  # ends an episode whose policy never finishes its skill
Rollout = Generator[Query, Plan]


def make_environment(robot: Robot, options: Mapping[str, Any], frames: bool = False) -> gymnasium.Env:
    """Where the robot allows it, steps render nothing unless `frames` asks for it."""
    try:
        return robot.environment(**options, **({"frames": frames} if robot.frames_on_demand else {}))
    except TypeError as error:
        raise InputError(f"The environment does not take the options {dict(options)}: {error}") from None


@dataclass
class Trial:
    environment: gymnasium.Env
    agent: Agent
    episode: Episode  # filled in as it runs; a goal that is already set replaces the environment's
    report: Callable[[str], None] = lambda line: None
    # Asked between skills, and told whether the agent has ended. It gives a new goal, or "" to go on.
    listen: Callable[[bool], str] = lambda ended: ""

    def rollout(self) -> Rollout:
        """Yields each query for the planner, and is sent the plan."""
        agent, episode = self.agent, self.episode
        observation, info = self.environment.reset(seed=episode.seed)
        episode.goal = episode.goal or observation["instruction"]
        self.report(f"Goal: {episode.goal}")
        agent.reset()
        stopped, goal, most_actions = False, episode.goal, MAX_ACTIONS
        while not stopped:
            observation = with_senses(self.environment, observation, agent.policy.inputs) | {
                "instruction": goal
            }
            action = agent.move(observation)
            if action is None:
                if agent.plan and (new_goal := self.listen(agent.done)):
                    goal, most_actions = new_goal, len(episode.actions) + MAX_ACTIONS
                    agent.begin(goal)
                    self.report(f"Goal: {goal}")
                elif agent.done:
                    break
                else:
                    yield from self._decide(observation)
                continue
            action = np.asarray(action, np.float32)
            observation, _, terminated, truncated, info = self.environment.step(action)
            episode.actions.append(action.tolist())
            episode.end_state = digest(observation)
            if "disturbance" in info:
                episode.events[len(episode.actions)] = info["disturbance"]
                self.report(f"  ! {info['disturbance']}")
            # Reaching the goal ends nothing where the planner must say so itself.
            waits = agent.says_done and info.get("success")
            stopped = truncated or (terminated and not waits) or len(episode.actions) == most_actions
        episode.success = (agent.ending == "done" or not agent.says_done) and bool(info.get("success"))
        if not episode.success:
            episode.cause = (
                "said done too early" if agent.ending == "done" else agent.ending or "out of steps"
            )

    def _decide(self, observation: dict[str, Any]) -> Rollout:
        observation = with_senses(self.environment, observation, ("rgb", *self.agent.planner.inputs))
        plan = self.agent.remaining_plan() or (yield self.agent.query(observation))
        frame = png(observation["rgb"]) if "rgb" in observation else None
        goal = None if observation["instruction"] == self.episode.goal else observation["instruction"]
        decision = Decision(at=len(self.episode.actions), frame=frame, plan=plan, goal=goal)
        self.episode.decisions.append(decision)
        try:
            self.agent.follow(plan)
        finally:  # a skill that the policy refuses stays on record
            decision.plan = self.agent.plan or plan
            if plan.after_failure:
                self.report("  It sees that this failed.")
            self.report(f"  {len(self.episode.decisions)}. {decision.step}")


def describe_crash(error: Exception) -> str:
    return f"crash: {type(error).__name__}: {error}"[:300]


def each_or_its_error(
    function: Callable[[Sequence[Query]], list[Any]], queries: Sequence[Query]
) -> list[Any]:
    """One batch; if that raises, one query at a time, so that a crash costs only its own episode."""
    try:
        return function(queries)
    except Exception as error:
        return (
            [error] if len(queries) == 1 else [each_or_its_error(function, [query])[0] for query in queries]
        )


def run_trials(trials: Sequence[Trial], crashes_fail: bool = True) -> None:
    """The trials share one planner. An exception fails its episode, or without `crashes_fail` is raised."""
    running: list[tuple[Trial, Rollout, Any]] = [(trial, trial.rollout(), None) for trial in trials]
    while running:
        waiting, queries = [], []
        for trial, rollout, reply in running:
            try:
                queries.append(rollout.throw(reply) if isinstance(reply, Exception) else rollout.send(reply))
                waiting.append((trial, rollout))
            except StopIteration:
                pass
            except Exception as error:
                if not crashes_fail or isinstance(error, ServerLost):  # which is no fault of the agent's
                    raise
                trial.episode.cause = describe_crash(error)
        replies = each_or_its_error(trials[0].agent.plan_all, queries) if queries else []
        running = [(*pair, reply) for pair, reply in zip(waiting, replies, strict=True)]
