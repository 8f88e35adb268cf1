"""What can be asked for, and when it has been achieved."""

import itertools
from typing import NamedTuple

import numpy as np

from palme_envs.language_table import board
from palme_envs.language_table.board import CORNERS, DIRECTIONS, PLACES, SIDES, blocks_in, centres, length

TO_BLOCK, TO_PLACE = "block-to-block", "block-to-absolute-location"
ALONG, BESIDE, SEPARATE = "block-to-relative-location", "block-to-block-relative-location", "separate"
TO_ROW = "block-to-row"  # ours: upstream's commands cannot place a block to within 0.03
FAMILIES = (TO_BLOCK, TO_PLACE, ALONG, BESIDE, SEPARATE)
COMMANDS = (*FAMILIES, TO_ROW)
LONG_TASKS = ("closest", "sort", "group", "line")
TASKS = (*LONG_TASKS, *COMMANDS, "free")

TOUCHING, AT_PLACE, AT_CENTRE = 0.05, 0.115, 0.1
NEIGHBOURING, SEPARATED = 0.08, 0.1
GROUPED, IN_LINE = 0.08, 0.03
COMMAND_STEPS = 200  # for one command, in upstream's protocol
ROW_X = float(board.MIDDLE[0])
_WHERES = ("", *PLACES)
GOAL_SIZES = (len(TASKS), board.KINDS + 1, board.KINDS + 1, len(_WHERES), 2)


class Goal(NamedTuple):
    """A long task or a short command."""

    task: str
    block: int | None = None  # the one to push
    other: int | None = None  # the one it goes to, beside or away from; None separates it from its neighbours
    where: str = ""  # a place, a direction or a side
    slightly: bool = False

    def encode(self) -> np.ndarray:
        blocks = (board.KINDS if block is None else block for block in (self.block, self.other))
        return np.array([TASKS.index(self.task), *blocks, _WHERES.index(self.where), self.slightly], np.int64)

    @classmethod
    def decode(cls, code: np.ndarray) -> Goal:
        task, *blocks, where, slightly = code.tolist()
        block, other = (None if index == board.KINDS else index for index in blocks)
        return cls(TASKS[task], block, other, _WHERES[where], bool(slightly))

    @property
    def offset(self) -> np.ndarray:
        """From where the block started, or from the other block."""
        if self.task == ALONG:
            return DIRECTIONS[self.where] * (0.15 if self.slightly else 0.25)
        return np.sign(DIRECTIONS[self.where]) * (0.04 if self.where in CORNERS else 0.08)

    def references(self, start: np.ndarray) -> list[int]:
        """The blocks that the command's target depends on."""
        if self.other is not None:
            return [self.other]
        return neighbours(start, self.block) if self.task == SEPARATE and self.block is not None else []


def neighbours(layout: np.ndarray, block: int) -> list[int]:
    distances = length(centres(layout) - centres(layout)[block])
    return sorted(
        (other for other in blocks_in(layout) if other != block and distances[other] < NEIGHBOURING),
        key=lambda other: distances[other],
    )


def partner(layout: np.ndarray, block: int) -> int:
    return next(
        other
        for other in blocks_in(layout)
        if other != block and board.colour_of(other) == board.colour_of(block)
    )


def by_distance(layout: np.ndarray, point: np.ndarray) -> list[tuple[float, int]]:
    distances = length(centres(layout) - point).tolist()
    return sorted((distances[block], block) for block in blocks_in(layout))


def on_side(layout: np.ndarray, side: str) -> list[int]:
    return [block for block in blocks_in(layout) if layout[block, 2] * SIDES[side] > 0]


def spread(points: np.ndarray) -> np.ndarray:
    return length(points - points.mean(0))


def half_width(points: np.ndarray) -> float:
    """Of the narrowest strip that holds the points. One of its edges passes through two of them."""
    first, second = np.triu_indices(len(points), 1)
    along = points[first] - points[second]
    normals = along[:, ::-1] * (1, -1) / np.maximum(length(along), 1e-9)[:, None]
    return float(np.ptp(normals @ points.T, axis=1).min() / 2)


def _sorted_into_corners(layout: np.ndarray) -> bool:
    blocks = blocks_in(layout)
    near = length(centres(layout)[blocks, None] - [PLACES[corner] for corner in CORNERS]) < AT_PLACE
    if not near.any(1).all():
        return False
    colours = [board.colour_of(block) for block in blocks]
    return any(
        near[range(len(blocks)), np.take(corners, colours)].all()
        for corners in itertools.permutations(range(len(CORNERS)))
    )


def holds(goal: Goal, start: np.ndarray, layout: np.ndarray) -> bool:
    """Whether the goal, set when the blocks lay as in `start`, is reached in `layout`."""
    now = centres(layout)
    if goal.task == "sort":
        return _sorted_into_corners(layout)
    if goal.task == "line":
        return half_width(now[blocks_in(layout)]) < IN_LINE
    if goal.task == "group":
        members = on_side(start, goal.where)
        return bool(spread(now[members]).max() < GROUPED) and set(on_side(layout, goal.where)) <= set(members)
    if goal.block is None:
        return False
    block = now[goal.block]
    if goal.task == TO_PLACE:
        return bool(length(block - PLACES[goal.where]) < (AT_CENTRE if goal.where == "center" else AT_PLACE))
    if goal.task == ALONG:
        return bool(length(block - centres(start)[goal.block] - goal.offset) < 0.1)
    if goal.task == TO_ROW:
        return bool(abs(block[0] - ROW_X) < IN_LINE)
    references = goal.references(start)
    if not references:
        return True  # nothing to separate it from
    away = block - now[references].mean(0)
    if goal.task == SEPARATE:
        return bool(abs(length(away) - SEPARATED) < 0.025)
    if goal.task == BESIDE:
        dragged = length(now[references] - centres(start)[references]).max()
        return bool(
            length(away - np.linspace(0.5, 1.1, 10)[:, None] * goal.offset).min() < 0.04 and dragged <= 0.05
        )
    return bool(length(away) < TOUCHING)
