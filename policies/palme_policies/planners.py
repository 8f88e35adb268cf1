"""Planners that need no model."""

from collections.abc import Callable, Sequence
from random import Random

from palme_envs.grammar import Plan, SkillGrammar
from palme_policies.interfaces import Observation, Planner, Query


class OraclePlanner:
    """Plans from ground truth."""

    def __init__(self, oracle: Callable[[Observation], Plan], inputs: tuple[str, ...]) -> None:
        self._oracle, self.inputs = oracle, inputs

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        return self._oracle(observation)


class NoopPlanner:
    """Says "done" at once."""

    inputs = ()

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        return Plan()


class NoPlanner:
    """Gives the policy the whole goal. It cannot say "done", so reaching the goal ends the episode."""

    inputs = ()

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        return Plan((goal,))


class RandomPlanner:
    """A random walk through the grammar, seeded by the query so that results repeat."""

    inputs = ()

    def __init__(self, grammar: SkillGrammar) -> None:
        self._grammar = grammar

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        random = Random(repr((goal, history)))
        while True:
            text, state = "", "start"
            while phrases := self._grammar.automaton[state]:
                phrase = random.choice(list(phrases))
                text, state = text + phrase, phrases[phrase]
            if not (plan := self._grammar.parse(text)).refusal:
                return plan


def plan_all(planner: Planner, queries: Sequence[Query]) -> list[Plan]:
    """In one batch, where the planner can."""
    if hasattr(planner, "plan_batch"):
        return planner.plan_batch(queries)
    return [planner.plan(*query) for query in queries]
