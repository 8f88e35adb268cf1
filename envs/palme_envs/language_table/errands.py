"""Goals for practice only: the blocks of a colour or a shape go to one place, or to the middle line.

They have the form of a long task, which is to find what is left and to see when nothing is.
"""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.language_table import board, goals, moments, oracle
from palme_envs.language_table.aims import AIMED_AREA
from palme_envs.language_table.board import CORNERS, EIGHT, PLACES
from palme_envs.language_table.goals import TO_PLACE, TO_ROW, Goal
from palme_envs.language_table.practice import Lesson, Request, any_last, first_of

_KINDS = (
    {f"{colour} blocks": [b for b in EIGHT if colour in board.NAMES[b]] for colour in board.COLOURS},
    {f"{shape}s": [b for b in EIGHT if shape in board.NAMES[b]] for shape in board.SHAPES},
)
_ROW = ""


class _Errand(NamedTuple):
    blocks: dict[str, list[int]]  # by what they are called
    place: str

    @property
    def members(self) -> list[int]:
        return [block for blocks in self.blocks.values() for block in blocks]

    def request(self, layout: np.ndarray, random: Random) -> Request:
        members, place = self.members, self.place
        commands = (
            oracle.to_row(layout, members)
            if place == _ROW
            else oracle.to_places(layout, dict.fromkeys(members, place))
        )
        earlier = Goal(TO_ROW if place == _ROW else TO_PLACE, random.choice(members), where=place)
        template = f"<push> the {' and '.join(self.blocks)} to the {'<place>' if place else 'middle line'}"
        last = any_last(commands, earlier, random)
        return Request(template, earlier._replace(block=None), last, first_of(commands))

    def spot(self, random: Random) -> moments.Point:
        """Mostly there, and sometimes nearly."""
        nearly = random.random() < 0.2
        if self.place == _ROW:
            offset = random.uniform(0, 0.06) if nearly else random.gauss(0, 0.008)
            return goals.ROW_X + random.choice((-1, 1)) * offset, random.uniform(-0.25, 0.25)
        aim = PLACES[self.place].clip(*AIMED_AREA).tolist()
        x, y = np.clip(moments.around(aim, 0, 0.14 if nearly else 0.04, random), *board.WORKSPACE)
        return x, y


def _draw(random: Random) -> Iterator[_Errand]:
    """Between them, they name each block once."""
    kinds = random.sample(list(random.choice(_KINDS).items()), 4)
    while kinds:
        place = random.choice((*PLACES, *CORNERS, *[_ROW] * 6))
        count = random.choice((1, 2, 2)) if place == _ROW else 1
        yield _Errand(dict(kinds[:count]), place)
        kinds = kinds[count:]


def lesson(random: Random) -> Lesson:
    errands, progress = list(_draw(random)), random.uniform(0.2, 1)
    errand_of = {block: errand for errand in errands for block in errand.members}

    def spot(block: int, placed: moments.Placed) -> moments.Point:
        return errand_of[block].spot(random) if random.random() < progress else moments.anywhere(random)

    layout = moments.lay_out(random.sample(EIGHT, len(EIGHT)), spot, random)
    return layout, (errand.request(layout, random) for errand in errands)
