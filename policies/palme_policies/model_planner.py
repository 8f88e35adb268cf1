"""A PaLM-E as a planner."""

import math
from collections.abc import Sequence
from typing import Any

from palme import InputError, Model
from palme_envs.grammar import Plan, SkillGrammar
from palme_policies import prompts
from palme_policies.interfaces import Observation, Query
from palme_policies.senses import Senses

_MAX_TOKENS = 128


class ModelPlanner:
    """Decodes under the skill grammar, which knows the vocabulary and nothing of the scene."""

    def __init__(
        self, model: Model, grammar: SkillGrammar, blind: bool = False, rows: int = 1, history: int = 2
    ) -> None:
        """`rows` pads every batch to one shape. The model is told its last `history` skills."""
        self.model, self._grammar, self._rows, self._history = model, grammar, rows, history
        self._senses = Senses(None if blind else model)
        self.inputs, self.referrals = self._senses.inputs, self._senses.referrals

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        return self.plan_batch([Query(goal, observation, history)])[0]

    def plan_batch(self, queries: Sequence[Query]) -> list[Plan]:
        sentences = [self._sentence(query) for query in queries]
        replies = self.model.generate_batch(
            sentences, _MAX_TOKENS, grammar=self._grammar.automaton, rows=self._rows
        )
        plans = []
        for sentence, reply in zip(sentences, replies, strict=True):
            if reply.stop_reason == "end":
                plan = self._grammar.parse(reply.text)
            else:  # half a plan never runs
                plan = Plan(refusal=f"the plan was cut short (stop reason: {reply.stop_reason})")
            shown = "".join(
                part if isinstance(part, str) else f"<{', '.join(self.inputs)}>" for part in sentence
            ).strip()
            plans.append(Plan(plan.skills, plan.refusal, shown, math.exp(reply.log_probability)))
        return plans

    def answer_batch(self, queries: Sequence[Query]) -> list[str]:
        sentences = [self._sentence(query) for query in queries]
        return [
            reply.text.strip() for reply in self.model.generate_batch(sentences, _MAX_TOKENS, rows=self._rows)
        ]

    def _sentence(self, query: Query) -> list[Any]:
        if not prompts.canonical(query.goal):
            raise InputError('The goal is empty. Set observation["instruction"], or give --goal.')
        history = query.history[max(0, len(query.history) - self._history) :]
        return prompts.prompt(self._senses(query.observation), query.goal, history)
