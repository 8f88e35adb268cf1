"""Planners that need no model."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from palme_envs.grammar import Plan, SkillGrammar, was_successful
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


def plan_all(planner: Planner, queries: Sequence[Query], checks: bool = False) -> list[Plan]:
    """In one batch, where the planner can. With `checks` it is first asked whether each last skill worked."""
    failed = _failed(planner, queries) if checks else set()
    queries = [q._replace(history=q.history[:-1]) if i in failed else q for i, q in enumerate(queries)]
    if hasattr(planner, "plan_batch"):
        plans = planner.plan_batch(queries)
    else:
        plans = [planner.plan(*query) for query in queries]
    return [replace(plan, after_failure=True) if i in failed else plan for i, plan in enumerate(plans)]


def _failed(planner: Any, queries: Sequence[Query]) -> set[int]:
    asked = {
        i: Query(was_successful(q.history[-1]), q.observation) for i, q in enumerate(queries) if q.history
    }
    answers = planner.answer_batch(list(asked.values())) if asked else []
    return {index for index, answer in zip(asked, answers, strict=True) if re.match(r"(?i)no\b", answer)}
