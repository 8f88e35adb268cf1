"""SayCan (Ahn et al. 2022): a text-only model says, and oracle affordances tell what can be done."""

from collections.abc import Callable, Sequence

from palme import Model
from palme_envs.grammar import Plan, SkillGrammar
from palme_policies.interfaces import Observation, canonical
from palme_policies.prompts import Exchange, Form, told

_ROWS = 8


class SayCan:
    """Each step is the skill, or the ending, with the highest product of its probability and affordance.

    The model reads the goal and the skills so far as the start of its answer, and never an observation.
    """

    inputs = ("state",)

    def __init__(
        self,
        model: Model,
        grammar: SkillGrammar,
        feasible: Callable[[Observation, Sequence[str]], bool],
        max_skills: int,
        dialogue: int = 0,
    ) -> None:
        """With `dialogue`, it is asked for one step after that many of its last ones."""
        self.model, self._grammar, self._feasible, self._max_skills = model, grammar, feasible, max_skills
        self._dialogue, self._form = dialogue, Form.of(model).stepwise() if dialogue else Form.of(model)

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        prompt = self._form.prompt([], Exchange(canonical(goal), history=told(history, self._dialogue, True)))
        automaton, (text, state) = self._grammar.automaton, self._replayed(() if self._dialogue else history)
        done = len(self._grammar.parse(text).skills) if text else 0
        remaining: tuple[str, ...] = ()
        while automaton[state] and len(remaining) < self._max_skills:
            plans = {phrase: self._grammar.parse(text + phrase) for phrase in automaton[state]}
            # An oracle's affordance is 1 or 0, so the product only leaves phrases out.
            possible = [
                phrase
                for phrase, plan in plans.items()
                if not plan.refusal and self._feasible(observation, plan.skills[done:])
            ]
            phrase = possible[self.model.score([*prompt, text], possible, _ROWS).argmax()]
            text, state, remaining = text + phrase, automaton[state][phrase], plans[phrase].skills[done:]
        return Plan(remaining, prompt="".join(part for part in prompt if isinstance(part, str)).strip())

    def _replayed(self, history: tuple[str, ...]) -> tuple[str, str]:
        """The answer so far and the grammar's state after it; a fresh start if no plan begins that way."""
        text, state = "", "start"
        for count in range(1, len(history) + 1):
            phrases = self._grammar.automaton[state]
            phrase = next(
                (p for p in phrases if self._grammar.parse(text + p).skills == history[:count]), None
            )
            if phrase is None:
                return "", "start"
            text, state = text + phrase, phrases[phrase]
        return text, state
