"""Language-Table's commands as text. Each has one plain wording, which planners use."""

from palme_envs.errors import TaskError
from palme_envs.grammar import Automaton, Plan, ending_phrases, parse_ending, print_ending
from palme_envs.language_table.board import CORNERS, DIRECTIONS, KINDS, NAMES, PLACES
from palme_envs.language_table.goals import ALONG, BESIDE, SEPARATE, TO_BLOCK, TO_PLACE, TO_ROW, Goal

_ABOVE_OR_BELOW = {"top": "above", "bottom": "below"}


def place_name(place: str) -> str:
    return place if place == "center" else f"{place} {'corner' if place in CORNERS else 'side'}"


def _destination(command: Goal) -> str:
    other = "group" if command.other is None else NAMES[command.other]
    if command.task == ALONG:
        way = " and ".join(command.where.replace("top", "up").replace("bottom", "down").split())
        return "slightly " * command.slightly + way
    if command.task == BESIDE:
        return f"{_ABOVE_OR_BELOW.get(command.where, f'to the {command.where} of')} the {other}"
    return {
        TO_BLOCK: f"to the {other}",
        TO_PLACE: f"to the {place_name(command.where)}",
        SEPARATE: f"away from the {other}",
        TO_ROW: "to the middle line",
    }[command.task]


_DESTINATIONS = {
    _destination(command): command
    for command in (
        *(Goal(TO_BLOCK, other=other) for other in range(KINDS)),
        *(Goal(TO_PLACE, where=place) for place in PLACES),
        *(Goal(ALONG, where=way, slightly=slightly) for way in DIRECTIONS for slightly in (False, True)),
        *(Goal(BESIDE, other=other, where=way) for way in DIRECTIONS for other in range(KINDS)),
        *(Goal(SEPARATE, other=other) for other in (*range(KINDS), None)),
        Goal(TO_ROW),
    )
}
_COMMANDS = {
    f"push the {name} {destination}": command._replace(block=block)
    for block, name in enumerate(NAMES)
    for destination, command in _DESTINATIONS.items()
}


def print_command(command: Goal) -> str:
    assert command.block is not None
    return f"push the {NAMES[command.block]} {_destination(command)}"


def parse_command(text: str) -> Goal:
    if text not in _COMMANDS:
        raise TaskError(
            f"The scripted pusher cannot read {text!r}. It knows plain commands such as 'push the red moon "
            "to the blue cube' or 'push the red moon to the top left corner'; the learned one reads others."
        )
    return _COMMANDS[text]


class LanguageTableGrammar:
    """A reply is one command."""

    skills = tuple(_COMMANDS)
    automaton: Automaton = {  # noqa: RUF012 (a read-only mapping)
        "start": {f" Push the {name}": "destination" for name in NAMES} | ending_phrases(),
        "destination": {f" {destination}.": "end" for destination in _DESTINATIONS},
        "end": {},
    }

    def print(self, plan: Plan) -> str:
        return print_ending(plan) or f"{plan.skills[0].capitalize()}."

    def parse(self, text: str) -> Plan:
        return parse_ending(text) or Plan(
            (print_command(parse_command(text.strip().lower().removesuffix("."))),)
        )


GRAMMAR = LanguageTableGrammar()
