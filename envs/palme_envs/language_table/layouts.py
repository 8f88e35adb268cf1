"""Random starts, without physics."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from palme_envs.errors import TaskError
from palme_envs.language_table.board import EIGHT, FOUR, KINDS, NAMES, SHAPES, START_AREA, shape_of
from palme_envs.language_table.shapes import outline, ring

Blocks = int | str | Sequence[str]  # 4, 8, "any" (4 to 10 of all 16), or names
MAX_BLOCKS = 10
_PUSHER_GAP, _BLOCK_GAP = 0.06, 0.0025
_WIDEST_PAIR = 0.06
_BEARINGS = 72
# How far each shape reaches along each bearing.
_REACH = [(outline(shape) @ ring([1.0] * _BEARINGS, 0).T).max(0).tolist() for shape in range(len(SHAPES))]


def draw_blocks(blocks: Blocks, random: Random) -> Sequence[int]:
    if blocks in (4, 8):
        return FOUR if blocks == 4 else EIGHT
    if blocks == "any":
        return sorted(random.sample(range(KINDS), random.randint(4, MAX_BLOCKS)))
    if isinstance(blocks, int | str) or not (
        set(blocks) <= set(NAMES) and 2 <= len(set(blocks)) == len(blocks) <= MAX_BLOCKS
    ):
        raise TaskError(
            f"`blocks` is 4, 8, 'any', or 2 to {MAX_BLOCKS} different names like 'red moon', not {blocks!r}."
        )
    return sorted(map(NAMES.index, blocks))


def draw_point(random: Random, area: np.ndarray = START_AREA) -> tuple[float, float]:
    (low_x, low_y), (high_x, high_y) = area.tolist()
    return random.uniform(low_x, high_x), random.uniform(low_y, high_y)


def _reach(block: int, bearing: float) -> float:
    return _REACH[shape_of(block)][round(bearing / math.tau * _BEARINGS) % _BEARINGS]


def settle(
    block: int, x: float, y: float, yaw: float, placed: dict[int, tuple[float, float, float]]
) -> tuple[float, float, float] | None:
    """The pose, slid out of any block that it overlaps until the two touch. None if it is hemmed in."""
    for _ in range(3):
        for other, (other_x, other_y, other_yaw) in placed.items():
            if (distance := math.hypot(x - other_x, y - other_y)) < _WIDEST_PAIR:
                bearing = math.atan2(y - other_y, x - other_x)
                needed = (
                    _reach(other, bearing - other_yaw) + _reach(block, bearing + math.pi - yaw) + _BLOCK_GAP
                )
                if distance < needed - 1e-4:
                    x, y = other_x + needed * math.cos(bearing), other_y + needed * math.sin(bearing)
                    break
        else:
            return x, y, yaw
    return None


def as_layout(placed: dict[int, tuple[float, float, float]]) -> np.ndarray:
    layout = np.zeros((KINDS, 4))
    layout[list(placed)] = [(1, *pose) for pose in placed.values()]
    return layout


def draw_start(
    blocks: Sequence[int], random: Random, area: np.ndarray = START_AREA
) -> tuple[np.ndarray, np.ndarray]:
    """A layout, and the pusher's position."""
    pusher = draw_point(random, area)
    placed: dict[int, tuple[float, float, float]] = {}
    for block in random.sample(blocks, len(blocks)):
        while block not in placed:
            pose = settle(block, *draw_point(random, area), random.uniform(-math.pi, math.pi), placed)
            if pose and math.dist(pose[:2], pusher) > _PUSHER_GAP:
                placed[block] = pose
    return as_layout(placed), np.array(pusher)
