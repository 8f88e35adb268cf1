"""Goals in words, from wordings.toml."""

import re
import tomllib
from importlib import resources
from random import Random

import numpy as np

from palme_envs.language_table import board
from palme_envs.language_table.goals import Goal
from palme_envs.templates import choose

_WORDS = tomllib.loads(resources.files(__package__).joinpath("wordings.toml").read_text("utf-8"))
_SLOT = re.compile(r"<(\w+)>")
_MOST_NAMED = 3  # more neighbours than this are "the group"


def block_phrase(block: int, layout: np.ndarray, random: Random) -> str:
    """The full name, or the colour or shape alone where no other block has it."""
    colour, shape = board.NAMES[block].split()
    others = " ".join(board.NAMES[other] for other in board.blocks_in(layout) if other != block).split()
    phrases = (
        [f"{colour} {shape}"] + [f"{colour} block"] * (colour not in others) + [shape] * (shape not in others)
    )
    return f"the {random.choice(phrases)}"


def _way(direction: str, random: Random) -> str:
    first, *second = (_WORDS["ways"][part] for part in direction.split())
    if not second:
        return first
    both = f"{first} and {{|then }}{second[0]}"
    return random.choice((both, both, f"diagonally {both}", f"{both} diagonally"))


def _several(blocks: list[int], layout: np.ndarray, random: Random) -> str:
    if not 1 <= len(blocks) <= _MOST_NAMED or (len(blocks) > 1 and random.random() < 0.15 * len(blocks)):
        return f"the {_WORDS['slots']['group']}"
    first, *others = (block_phrase(block, layout, random) for block in blocks)
    article = random.choice(("", "", "the "))
    names = [first, *(article + name.removeprefix("the ") for name in others)]
    return " and ".join(names) if len(names) < 3 else f"{names[0]}, {names[1]}{{,|}} and {names[2]}"


def draw_template(task: str, random: Random, held_out: bool = False) -> str:
    return choose(random.choice(_WORDS["held-out" if held_out else "tasks"][task]), random)


def fill(template: str, goal: Goal, layout: np.ndarray, random: Random) -> str:
    def slot(match: re.Match[str]) -> str:
        match match[1]:
            case "block" | "other":
                return block_phrase(getattr(goal, match[1]), layout, random)
            case "others":
                return _several(goal.references(layout), layout, random)
            case "place":
                return _WORDS["places"][goal.where]
            case "beside":
                return _WORDS["beside"][goal.where]
            case "way":
                return _way(goal.where, random)
            case "side" | "opposite":
                return next(side for side in board.SIDES if (side == goal.where) == (match[1] == "side"))
            case "slightly" if not goal.slightly:
                return ""
        return _WORDS["slots"][match[1]]

    return " ".join(choose(_SLOT.sub(slot, template), random).split())


def word_goal(goal: Goal, layout: np.ndarray, random: Random, held_out: bool = False) -> str:
    return fill(draw_template(goal.task, random, held_out), goal, layout, random)


def politely(template: str, random: Random) -> str:
    return choose(_WORDS["politely"], random).replace("<do>", template)
