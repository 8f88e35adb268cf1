"""A PaLM-E as a planner."""

import math
from collections.abc import Sequence
from typing import Any

from palme import InputError, Model
from palme_encoders.encoder import Special
from palme_envs.grammar import Plan, SkillGrammar
from palme_policies.interfaces import Observation, Query, canonical
from palme_policies.prompts import Exchange, Form, told
from palme_policies.senses import Senses

_MAX_TOKENS = 128


class ModelPlanner:
    """Decodes under the skill grammar, which knows the vocabulary and nothing of the scene."""

    def __init__(
        self,
        model: Model,
        grammar: SkillGrammar,
        blind: bool = False,
        rows: int = 1,
        history: int = 2,
        stepwise: bool = False,
        aims: Sequence[str] = (),
    ) -> None:
        """`rows` pads every batch to one shape. The model is told its last `history` skills."""
        self.model, self._grammar, self._rows, self._history = model, grammar, rows, history
        self._senses, self._question_form = Senses(None if blind else model), Form.of(model)
        self._stepwise, self._aims = stepwise, {f" {aim}": "aimed" for aim in aims}
        replies = grammar.automaton["start"]
        self._automaton = {**grammar.automaton, "start": {**self._aims, **replies}, "aimed": replies}
        self._form = self._question_form.stepwise() if stepwise else self._question_form
        self.inputs, self.referrals = self._senses.inputs, self._senses.referrals
        self.show([])

    def show(self, solved: Sequence[tuple[Query, str]]) -> None:
        """Every prompt then begins with these queries and their answers, which the model reads only once."""
        self._shots = [
            (self._senses(q.observation), self._asked(q)._replace(answer=text)) for q, text in solved
        ]
        fixed = self._form.fixed(self._shots)
        self._fixed_parts, self._start = len(fixed), [self.model.remember(fixed)] if fixed else []

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        return self.plan_batch([Query(goal, observation, history)])[0]

    def plan_batch(self, queries: Sequence[Query]) -> list[Plan]:
        sentences = [self._sentence(query) for query in queries]
        replies = self.model.generate_batch(sentences, _MAX_TOKENS, grammar=self._automaton, rows=self._rows)
        plans = []
        for sentence, reply in zip(sentences, replies, strict=True):
            if reply.stop_reason == "end":
                aim = next(filter(reply.text.startswith, self._aims), "")
                plan = self._grammar.parse(reply.text.removeprefix(aim))
            else:  # half a plan never runs
                plan = Plan(refusal=f"the plan was cut short (stop reason: {reply.stop_reason})")
            shown = "".join(map(self._shown, sentence[len(self._start) :])).strip()
            plans.append(Plan(plan.skills, plan.refusal, shown, math.exp(reply.log_probability)))
        return plans

    def answer_batch(self, queries: Sequence[Query]) -> list[str]:
        sentences = [
            self._question_form.prompt(self._senses(q.observation), self._asked(q))
            if self._stepwise
            else self._sentence(q)
            for q in queries
        ]
        return [
            reply.text.strip() for reply in self.model.generate_batch(sentences, _MAX_TOKENS, rows=self._rows)
        ]

    def _asked(self, query: Query) -> Exchange:
        if not canonical(query.goal):
            raise InputError('The goal is empty. Set observation["instruction"], or give --goal.')
        return Exchange(canonical(query.goal), history=told(query.history, self._history, self._stepwise))

    def _sentence(self, query: Query) -> list[Any]:
        whole = self._form.prompt(self._senses(query.observation), self._asked(query), self._shots)
        return [*self._start, *whole[self._fixed_parts :]]

    def _shown(self, part: Any) -> str:
        if isinstance(part, Special):
            return part.name
        return part if isinstance(part, str) else f"<{', '.join(self.inputs)}>"
