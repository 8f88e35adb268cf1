"""Layouts from every stage of a task, drawn without physics. Many lie just either side of "done"."""

import math
from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from palme_envs.language_table import board, goals, oracle
from palme_envs.language_table.aims import AIMED_AREA
from palme_envs.language_table.board import EIGHT, PLACES, START_AREA, WORKSPACE
from palme_envs.language_table.layouts import as_layout, draw_point, settle

Point = tuple[float, float]
Placed = dict[int, tuple[float, float, float]]
_ROAMED_AREA = WORKSPACE + np.array([[0.02], [-0.02]])


def lay_out(blocks: Sequence[int], spot: Callable[[int, Placed], Point], random: Random) -> np.ndarray:
    placed: Placed = {}
    for block in blocks:
        while block not in placed:
            if pose := settle(block, *spot(block, placed), random.uniform(-math.pi, math.pi), placed):
                placed[block] = pose
    return as_layout(placed)


def anywhere(random: Random) -> Point:
    return draw_point(random, START_AREA if random.random() < 0.75 else _ROAMED_AREA)


def around(centre: Sequence[float], nearest: float, farthest: float, random: Random) -> Point:
    bearing, distance = random.uniform(0, math.tau), random.uniform(nearest, farthest)
    return centre[0] + distance * math.cos(bearing), centre[1] + distance * math.sin(bearing)


def _unfinished(blocks: Sequence[int], random: Random) -> list[int]:
    count = random.choices((0, 1, 2, random.randint(0, len(blocks))), (30, 30, 10, 30))[0]
    return random.sample(blocks, min(count, len(blocks)))


def sorting(random: Random) -> np.ndarray:
    unfinished = _unfinished(EIGHT, random)

    def spot(block: int, placed: Placed) -> Point:
        corner, chance = oracle.corner_of(block), random.random()
        if block in unfinished and chance > 0.4:
            return anywhere(random)
        if block in unfinished and chance < 0.1:
            corner = random.choice(board.CORNERS)
        aim = PLACES[corner].clip(*AIMED_AREA).tolist()
        if block in unfinished and chance >= 0.1:
            while not board.inside(
                np.array(point := around(PLACES[corner].tolist(), 0.1, 0.16, random)), WORKSPACE
            ):
                pass
            return point
        while math.dist(point := around(aim, 0, random.choice((0.025, 0.08)), random), PLACES[corner]) > 0.1:
            pass
        return point

    return lay_out(random.sample(EIGHT, len(EIGHT)), spot, random)


def lining_up(random: Random) -> np.ndarray:
    unfinished, blocks = _unfinished(EIGHT, random), random.sample(EIGHT, len(EIGHT))
    gaps = np.sort([random.uniform(-0.26, -0.09) for _ in blocks]) + 0.05 * np.arange(len(blocks))
    scatter = random.choice((0.005, 0.008, 0.011))

    def spot(block: int, placed: Placed) -> Point:
        y = gaps[blocks.index(block)] + random.gauss(0, 0.004)
        if block not in unfinished and random.random() < 0.995:
            return goals.ROW_X + random.gauss(0, scatter), y
        if random.random() < 0.6 / math.sqrt(len(unfinished) or 1):
            return goals.ROW_X + random.choice((-1, 1)) * random.uniform(0.02, 0.06), y
        return anywhere(random)

    return lay_out(blocks, spot, random)


def grouping(random: Random) -> np.ndarray:
    """Each side is some way to being a group, so that one layout serves both."""
    blocks, on_left = random.sample(EIGHT, len(EIGHT)), random.choice((2, 3, 3, 4, 4, 4, 5, 5, 6, 1, 7))
    sides = {-1: blocks[:on_left], 1: blocks[on_left:]}
    unfinished = [block for members in sides.values() for block in _unfinished(members, random)]

    def spot(block: int, placed: Placed) -> Point:
        sign = -1 if block in sides[-1] else 1
        near = [other for other in sides[sign] if other in placed and other not in unfinished]
        if near and block not in unfinished and random.random() < 0.97:
            return around(
                placed[near[0] if random.random() < 0.8 else random.choice(near)], 0.03, 0.05, random
            )
        if near and random.random() < 0.4:
            return around(placed[near[0]], 0.06, 0.14, random)
        x, y = anywhere(random)
        return x, sign * (max(abs(y), 0.02) if block in unfinished else 0.07 + 0.7 * abs(y))

    return lay_out(sorted(blocks, key=unfinished.__contains__), spot, random)


def pairing(random: Random, blocks: Sequence[int] = EIGHT, same_colour: bool = True) -> np.ndarray:
    """Many blocks touch another, or just fail to."""

    def spot(block: int, placed: Placed) -> Point:
        near = [
            other for other in placed if not same_colour or board.colour_of(other) == board.colour_of(block)
        ]
        chance = random.random() * (1 if same_colour else 2)
        if not near or chance > 0.75:
            return anywhere(random)
        return around(
            placed[random.choice(near)], *((0.03, 0.047) if chance < 0.45 else (0.047, 0.075)), random
        )

    return lay_out(random.sample(blocks, len(blocks)), spot, random)
