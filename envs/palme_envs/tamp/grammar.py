"""TAMP's plans as text, in the paper's form."""

import re
from collections.abc import Iterable, Mapping

from palme_envs.errors import TaskError
from palme_envs.grammar import Automaton, Plan, ending_phrases, parse_ending, print_ending
from palme_envs.tamp.logic import REFERRALS, TABLE, Skill
from palme_envs.tamp.scene import COLOURS


def _noun(name: str) -> str:
    return name if name in REFERRALS else "the table" if name == TABLE else f"the {name} object"


def print_skill(skill: Skill) -> str:
    return f"{'grasp' if skill.verb == 'grasp' else 'place it on'} {_noun(skill.name)}"


def _skills(names: Iterable[str]) -> dict[str, Skill]:
    skills = [Skill(verb, name) for verb in ("grasp", "place") for name in names]
    return {print_skill(skill): skill for skill in (*skills, Skill("place", TABLE))}


_SKILLS = _skills((*COLOURS, *REFERRALS))
_NAME = re.compile(rf"the ((?:{'|'.join(COLOURS)})(?: \d)?) object|\b((?:{'|'.join(COLOURS)})(?: \d)?)\b")


def refer(text: str, referrals: Mapping[str, str]) -> str:
    """Puts referrals for the cubes' names in a text that we wrote."""
    return _NAME.sub(lambda found: referrals.get(found[1] or found[2], found[0]), text)


def absent(colour: str) -> str:
    return f"there is no {colour} object"


def parse_skill(text: str) -> Skill:
    if text not in _SKILLS:
        raise TaskError(
            f"{text!r} is no TAMP skill. Skills read 'grasp the red object', "
            "'place it on the red object' or 'place it on the table'; obj_1 may stand for an object."
        )
    return _SKILLS[text]


class TampGrammar:
    def __init__(self, names: Iterable[str]) -> None:
        """`names` are how its plans name cubes."""
        self.skills = tuple(_skills(names))
        grasps = [text for text in self.skills if _SKILLS[text].verb == "grasp"]
        self.automaton: Automaton = {
            "start": {f" First {text}": "holding" if text in grasps else "empty" for text in self.skills}
            | ending_phrases(*map(absent, COLOURS)),
            # The likeliest phrase comes first, since decoding guesses that one.
            "holding": {f" and {text}": "empty" for text in self.skills[::-1] if text not in grasps}
            | {".": "end"},
            "empty": {f", then {text}": "holding" for text in grasps} | {".": "end"},
            "end": {},
        }

    def print(self, plan: Plan) -> str:
        if ending := print_ending(plan):
            return ending
        rest = "".join(
            (", then " if text.startswith("grasp") else " and ") + text for text in plan.skills[1:]
        )
        return f"First {plan.skills[0]}{rest}."

    def parse(self, text: str) -> Plan:
        if ending := parse_ending(text):
            return ending
        skills = re.split(", then | and ", text.strip().removeprefix("First ").removesuffix("."))
        return Plan(tuple(print_skill(parse_skill(skill)) for skill in skills))


GRAMMAR, REFERRAL_GRAMMAR = TampGrammar(COLOURS), TampGrammar(REFERRALS)
