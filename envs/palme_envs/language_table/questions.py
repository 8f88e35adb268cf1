"""Questions about the board. Each gives None where the layout has no clear answer."""

from collections.abc import Callable
from random import Random

import numpy as np

from palme_envs.grammar import NO, YES, was_successful
from palme_envs.language_table import goals
from palme_envs.language_table.board import NAMES, PLACES, SIDES, blocks_in, centres, length
from palme_envs.language_table.grammar import place_name, print_command

Question = tuple[str, str]  # and its answer
_CLEAR = 0.01  # metres by which the right answer beats the next
_RANKED = 4


def where(layout: np.ndarray, random: Random) -> Question | None:
    block = random.choice(blocks_in(layout))
    (nearest, place), (second, _), *_ = sorted(
        (length(centres(layout)[block] - at), name) for name, at in PLACES.items()
    )
    return (
        (f"Where is the {NAMES[block]}?", f"Near the {place_name(place)}.")
        if second - nearest > _CLEAR
        else None
    )


def _closest(name: str, gaps: list[tuple[float, int]]) -> Question | None:
    (nearest, block), (second, _), *_ = gaps
    return (
        (f"Which block is closest to the {name}?", f"The {NAMES[block]}.")
        if second - nearest > _CLEAR
        else None
    )


def closest_to_place(layout: np.ndarray, random: Random) -> Question | None:
    place = random.choice(list(PLACES))
    return _closest(place_name(place), goals.by_distance(layout, PLACES[place]))


def closest_to_block(layout: np.ndarray, random: Random) -> Question | None:
    block = random.choice(blocks_in(layout))
    return _closest(NAMES[block], goals.by_distance(layout, centres(layout)[block])[1:])


def touching(layout: np.ndarray, random: Random) -> Question | None:
    """Yes half of the time; of the rest, half are about a block's nearest neighbour."""
    wanted, block = random.random() < 0.5, random.choice(blocks_in(layout))
    gaps = [
        (gap, other)
        for gap, other in goals.by_distance(layout, centres(layout)[block])[1:]
        if (gap < goals.TOUCHING) == wanted and abs(gap - goals.TOUCHING) > 0.002
    ]
    if not gaps or not (wanted or goals.by_distance(layout, centres(layout)[block])[1][0] < goals.TOUCHING):
        return None
    _, other = gaps[0] if random.random() < 0.5 else random.choice(gaps)
    return f"Is the {NAMES[block]} next to the {NAMES[other]}?", "Yes." if wanted else "No."


def count(layout: np.ndarray, random: Random) -> Question | None:
    side = random.choice(list(SIDES))
    if np.abs(layout[blocks_in(layout), 2]).min() < _CLEAR:
        return None
    return f"How many blocks are on the {side} side?", f"{len(goals.on_side(layout, side))}."


def failure(layout: np.ndarray, random: Random) -> Question | None:
    """What an agent with retries asks, of the commands whose end one frame shows."""
    block, yes = random.choice(blocks_in(layout)), random.random() < 0.5
    nearest = goals.by_distance(layout, centres(layout)[block])[1][1]
    commands = [
        goals.Goal(goals.TO_BLOCK, block, nearest),
        goals.Goal(
            goals.TO_PLACE, block, where=min(PLACES, key=lambda p: length(centres(layout)[block] - PLACES[p]))
        ),
        goals.Goal(goals.TO_ROW, block),
    ]
    if not yes and random.random() < 0.3:  # far off, and not only a near miss
        commands = [
            commands[0]._replace(other=random.choice([b for b in blocks_in(layout) if b != block])),
            commands[1]._replace(where=random.choice(list(PLACES))),
        ]
    fitting = [command for command in commands if goals.holds(command, layout, layout) == yes]
    return (was_successful(print_command(random.choice(fitting))), YES if yes else NO) if fitting else None


def _ranked(name: str, gaps: list[tuple[float, int]]) -> Question:
    return f"Which blocks are near the {name}?", " ".join(NAMES[block] for _, block in gaps[:_RANKED]) + "."


def ranked_from_place(layout: np.ndarray, random: Random) -> Question:
    place = random.choice(list(PLACES))
    return _ranked(place_name(place), goals.by_distance(layout, PLACES[place]))


def ranked_from_block(layout: np.ndarray, random: Random) -> Question:
    block = random.choice(blocks_in(layout))
    return _ranked(NAMES[block], goals.by_distance(layout, centres(layout)[block])[1:])


QUESTIONS: dict[str, Callable[[np.ndarray, Random], Question | None]] = {
    "where": where,
    "closest-to-place": closest_to_place,
    "closest-to-block": closest_to_block,
    "touching": touching,
    "count": count,
}
# For training only: several choices in few tokens teach a model where things are much sooner.
DRILLS = QUESTIONS | {"ranked-from-place": ranked_from_place, "ranked-from-block": ranked_from_block}
