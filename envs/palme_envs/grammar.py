"""What a skill grammar is. Each environment has one; none of them imports pybullet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

# state -> {phrase: next state}. Text starts in "start" and may end in a state with no phrases.
Automaton = Mapping[str, Mapping[str, str]]
NO_SKILL = "I have no skill for that"
NO_SUCH_OBJECT = "there is no such object"
DONE, REFUSE = "Done.", "I cannot: "
YES, NO = "Yes.", "No."


@dataclass(frozen=True)
class Plan:
    """The skills that remain, in order. No skills and no refusal means "done"."""

    skills: tuple[str, ...] = ()
    refusal: str | None = None
    prompt: str | None = None
    confidence: float | None = None
    after_failure: bool = False  # the planner holds that the last skill failed, and planned without it


def was_successful(skill: str) -> str:
    """The paper's failure question."""
    return f"Was {skill} successful?"


def print_ending(plan: Plan) -> str | None:
    """A refusal or "done", which read the same for every robot; None for a plan with skills."""
    if plan.refusal:
        return f"{REFUSE}{plan.refusal}."
    return None if plan.skills else DONE


def ending_phrases(*reasons: str) -> dict[str, str]:
    """An automaton's ways to say "done" or to refuse, for the usual reasons and for these."""
    refusals = (f"{REFUSE}{reason}." for reason in (NO_SKILL, NO_SUCH_OBJECT, *reasons))
    return {f" {reply}": "end" for reply in (DONE, *refusals)}


def parse_ending(text: str) -> Plan | None:
    text = text.strip()
    if text.startswith(REFUSE):
        return Plan(refusal=text.removeprefix(REFUSE).removesuffix("."))
    return Plan() if text == DONE else None


class SkillGrammar(Protocol):
    """Prints and parses plans. It knows the vocabulary, never the scene."""

    @property
    def skills(self) -> tuple[str, ...]: ...

    @property
    def automaton(self) -> Automaton: ...

    def print(self, plan: Plan) -> str: ...

    def parse(self, text: str) -> Plan: ...
