"""Which part made an episode fail: the first whose replacement by the oracle's mends it."""

from collections.abc import Iterator, Sequence
from typing import Any

from palme_envs.grammar import Plan
from palme_envs.robots import Robot
from palme_experiments.evaluation.episode import Episode
from palme_experiments.evaluation.rollout import Trial, run_trials
from palme_policies import Agent, Planner, Query
from palme_policies.interfaces import Observation, declared
from palme_policies.loading import load_planner


class OracleStop:
    """A planner's own skills, with the oracle deciding when to stop.

    A planner that says "done" too early offers no skill, so the oracle lends its next one. It does so
    only while every skill of the planner's has helped; otherwise it would hide a bad plan as well.
    """

    def __init__(self, planner: Planner, oracle: Planner) -> None:
        self._planner, self._oracle = planner, oracle
        self.inputs = (*planner.inputs, *oracle.inputs)
        self._all_helped = True
        self._must_fall_below: int | None = None

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        right = self._oracle.plan(goal, observation, history)
        if not right.skills:
            return right
        if self._must_fall_below is not None and len(right.skills) >= self._must_fall_below:
            self._all_helped = False
        own = self._planner.plan(goal, declared(observation, self._planner), history)
        differs = own.skills and own.skills[0] != right.skills[0]
        self._must_fall_below = len(right.skills) if differs else None
        return right if not own.skills and not own.refusal and self._all_helped else own

    def answer_batch(self, queries: Sequence[Query]) -> list[str]:
        planner: Any = self._planner
        return planner.answer_batch(
            [q._replace(observation=declared(q.observation, planner)) for q in queries]
        )


def _swaps(failed: Agent, robot: Robot, replan: bool) -> Iterator[tuple[str, Agent]]:
    planner, policy, retries = failed.planner, failed.policy, failed.retries
    if robot.oracle:
        oracle = load_planner("oracle", robot)
        if replan:
            yield "stop", Agent(OracleStop(planner, oracle), policy, robot, retries=retries)
        yield "planner", Agent(oracle, policy, robot)
    yield "policy", Agent(planner, robot.scripted_policy(), robot, replan, retries)


def blame(failed: Trial, robot: Robot, replan: bool) -> str:
    for part, agent in _swaps(failed.agent, robot, replan):
        rerun = Episode(seed=failed.episode.seed, goal=failed.episode.goal)
        run_trials([Trial(failed.environment, agent, rerun)])
        if rerun.success:
            return part
    return "several"
