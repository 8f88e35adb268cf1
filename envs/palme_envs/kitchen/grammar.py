"""The kitchen's skills as text. As in the paper, a reply is one step, and the last is `terminate`."""

from palme_envs.errors import TaskError
from palme_envs.grammar import NO_SKILL, REFUSE, Automaton, Plan, parse_ending, print_ending
from palme_envs.kitchen.logic import BRING, CLOSE, DESTINATIONS, GO, OPEN, PICK, PUT, Skill, Wish
from palme_envs.kitchen.room import PLACES
from palme_envs.kitchen.things import THINGS, WANTS

NOT_FOUND = "I found none within reach"
_TERMINATE = "terminate."


def print_skill(skill: Skill) -> str:
    return f"{skill.verb} the {skill.name}" + " to you" * (skill.verb == BRING)


def print_aim(wish: Wish | None, shut_drawer: bool = False) -> str:
    """What a model may say before its step, so that it need not find the wish and meet it in one token."""
    return f"{wish.want} to {wish.destination}:" if wish else "shut:" if shut_drawer else "nothing:"


AIMS = (
    *(print_aim(Wish(want, destination)) for want in WANTS for destination in DESTINATIONS),
    print_aim(None),
    print_aim(None, shut_drawer=True),
)
_SKILLS = {
    print_skill(skill): skill
    for skill in (
        *(Skill(GO, place) for place in PLACES),
        *(Skill(verb, name) for verb in (PICK, PUT, BRING) for name in THINGS),
        Skill(OPEN),
        Skill(CLOSE),
    )
}


def parse_skill(text: str) -> Skill:
    if text not in _SKILLS:
        raise TaskError(
            f"{text!r} is no kitchen skill. Skills read 'go to the table', 'pick up the apple', "
            "'put down the apple', 'bring the apple to you', 'open the drawer' or 'close the drawer'."
        )
    return _SKILLS[text]


class KitchenGrammar:
    def __init__(self) -> None:
        self.skills = tuple(_SKILLS)
        endings = (_TERMINATE, *(f"{REFUSE}{reason}." for reason in (NOT_FOUND, NO_SKILL)))
        replies = (*(f"{skill}." for skill in self.skills), *endings)
        self.automaton: Automaton = {"start": {f" {reply}": "end" for reply in replies}, "end": {}}

    def print(self, plan: Plan) -> str:
        return f"{plan.skills[0]}." if plan.skills else (plan.refusal and print_ending(plan)) or _TERMINATE

    def parse(self, text: str) -> Plan:
        if text.strip() == _TERMINATE:
            return Plan()
        return parse_ending(text) or Plan((print_skill(parse_skill(text.strip().removesuffix("."))),))


GRAMMAR = KitchenGrammar()
