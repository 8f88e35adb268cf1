"""Goals for practice only: a few blocks go to one place, or to the middle line.

They have the form of a long task, which is to find what is left and to see when nothing is.
"""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.language_table import board, goals, moments, oracle, wordings
from palme_envs.language_table.aims import AIMED_AREA
from palme_envs.language_table.board import CORNERS, EIGHT, PLACES, SIDES
from palme_envs.language_table.goals import TO_PLACE, TO_ROW, Goal
from palme_envs.language_table.practice import Lesson, Request, any_last, first_of
from palme_envs.templates import choose

_ROW = ""  # in place of a place
_DESTINATIONS = (*board.DIRECTIONS, *CORNERS, *[_ROW] * 4)  # the centre's limit is inside the oracle's
_MOST_BLOCKS = 4  # all eight on the middle line would be the task `line`


class _Errand(NamedTuple):
    phrase: str
    blocks: list[int]
    place: str = _ROW

    def request(self, layout: np.ndarray, random: Random) -> Request:
        if self.place == _ROW:
            goal, commands = Goal(TO_ROW), oracle.to_row(layout, self.blocks)
        else:
            goal = Goal(TO_PLACE, where=self.place)
            commands = oracle.to_places(layout, dict.fromkeys(self.blocks, self.place))
        phrase = choose(f"{{|all }}the {self.phrase}", random)
        template = wordings.draw_template(goal.task, random).replace("<block>", phrase)
        last = any_last(commands, goal._replace(block=random.choice(self.blocks)), random)
        return Request(template, goal, last, first_of(commands))


def _by_kind(random: Random) -> Iterator[_Errand]:
    """Between them, they name each block once."""
    words, plural = random.choice(((list(board.COLOURS), "{} blocks"), (list(board.SHAPES), "{}s")))
    random.shuffle(words)
    while words:
        place = random.choice(_DESTINATIONS)
        count = random.choice((1, 2, 2)) if place == _ROW else 1
        named, words = words[:count], words[count:]
        blocks = [block for block in EIGHT if any(word in board.NAMES[block] for word in named)]
        yield _Errand(" and ".join(map(plural.format, named)), blocks, place)


def _by_side(layout: np.ndarray, random: Random) -> Iterator[_Errand]:
    for side in random.sample(list(SIDES), 2):
        if 0 < len(blocks := goals.on_side(layout, side)) <= _MOST_BLOCKS:
            yield _Errand(f"{{blocks on the {side}|{side} blocks}}", blocks)


def _near(place: str, random: Random) -> moments.Point:
    """Mostly there, and sometimes nearly."""
    nearly = random.random() < 0.2
    if place == _ROW:
        offset = random.uniform(-0.06, 0.06) if nearly else random.gauss(0, 0.008)
        return goals.ROW_X + offset, random.uniform(-0.25, 0.25)
    aim = PLACES[place].clip(*AIMED_AREA).tolist()
    x, y = np.clip(moments.around(aim, 0, 0.14 if nearly else 0.04, random), *board.WORKSPACE)
    return x, y


def lesson(random: Random) -> Lesson:
    errands, progress = list(_by_kind(random)) if random.random() < 0.7 else [], random.uniform(0.2, 1)
    places = {block: errand.place for errand in errands for block in errand.blocks}

    def spot(block: int, placed: moments.Placed) -> moments.Point:
        begun = random.random() < progress
        return _near(places.get(block, _ROW), random) if begun else moments.anywhere(random)

    layout = moments.lay_out(random.sample(EIGHT, len(EIGHT)), spot, random)
    return layout, (errand.request(layout, random) for errand in errands or _by_side(layout, random))
