"""TAMP's plans as text, in the paper's form."""

import re

from palme_envs.errors import TaskError
from palme_envs.grammar import (
    DONE,
    NO_SKILL,
    NO_SUCH_OBJECT,
    REFUSE,
    Automaton,
    Plan,
    parse_ending,
    print_ending,
)
from palme_envs.tamp.logic import TABLE, Skill
from palme_envs.tamp.scene import COLOURS

_GRASPS = {f"grasp the {name} object": Skill("grasp", name) for name in COLOURS}
_PLACES = {f"place it on the {name} object": Skill("place", name) for name in COLOURS}
_PLACES["place it on the table"] = Skill("place", TABLE)
_SKILLS = _GRASPS | _PLACES
_TEXTS = {skill: text for text, skill in _SKILLS.items()}


def absent(colour: str) -> str:
    return f"there is no {colour} object"


def print_skill(skill: Skill) -> str:
    return _TEXTS[skill]


def parse_skill(text: str) -> Skill:
    if text not in _SKILLS:
        raise TaskError(
            f"{text!r} is no TAMP skill. Skills read 'grasp the red object', "
            "'place it on the red object' or 'place it on the table'."
        )
    return _SKILLS[text]


class TampGrammar:
    skills = tuple(_SKILLS)
    automaton: Automaton = {  # noqa: RUF012 (a read-only mapping)
        "start": {f" First {text}": "holding" if text in _GRASPS else "empty" for text in _SKILLS}
        | {f" {DONE}": "end"}
        | {f" {REFUSE}{reason}.": "end" for reason in (NO_SKILL, NO_SUCH_OBJECT, *map(absent, COLOURS))},
        "holding": {".": "end"} | {f" and {text}": "empty" for text in _PLACES},
        "empty": {".": "end"} | {f", then {text}": "holding" for text in _GRASPS},
        "end": {},
    }

    def print(self, plan: Plan) -> str:
        if ending := print_ending(plan):
            return ending
        rest = "".join((", then " if text in _GRASPS else " and ") + text for text in plan.skills[1:])
        return f"First {plan.skills[0]}{rest}."

    def parse(self, text: str) -> Plan:
        if ending := parse_ending(text):
            return ending
        skills = re.split(", then | and ", text.strip().removeprefix("First ").removesuffix("."))
        return Plan(tuple(print_skill(parse_skill(skill)) for skill in skills))


GRAMMAR = TampGrammar()
