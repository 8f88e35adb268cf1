"""The scripted way to push one block to a point, for any number of situations at once.

It picks the best of a fan of directions twice: one for the block, then one that takes the pusher behind it.
Points are complex numbers, x + iy. The costs' weights come from a search on validation scenes.
"""

from typing import NamedTuple

import numpy as np

from palme_envs.language_table.aims import TO_CONTACT, Aim
from palme_envs.language_table.board import KINDS, MIDDLE, WORKSPACE
from palme_envs.language_table.layouts import MAX_BLOCKS

OTHERS = MAX_BLOCKS - 1
NOWHERE = 9.0  # pads `others`
_MIDDLE, (_HALF_X, _HALF_Y) = complex(*MIDDLE), (WORKSPACE[1] - MIDDLE).tolist()
_FAN = np.linspace(-1, 1, 15, dtype=np.float32)
_SPREAD = np.linspace(-1, 1, 41, dtype=np.float32)
_CONTACT, _STANCE = 0.03, 0.049  # from the block's centre to the pusher's
_BLOCK_BERTH, _PUSHER_BERTH = 0.054, 0.04  # how wide of other blocks' centres they like to pass
_LOOKAHEAD = 0.095
_PUSH_STEP, _SQUEEZE_STEP, _TRAVEL_STEP = 0.028, 0.02, 0.06
_ALIGNED = 0.52  # radians


class Situation(NamedTuple):
    pusher: np.ndarray  # [n]
    block: np.ndarray
    target: np.ndarray
    others: np.ndarray  # [n, OTHERS]
    tolerance: np.ndarray
    sliding: np.ndarray

    @classmethod
    def of(
        cls, aim: Aim, centres: np.ndarray, present: np.ndarray, start: np.ndarray, pusher: np.ndarray
    ) -> "Situation":
        """A batch of one."""
        points = centres @ (1, 1j)
        others = np.full(OTHERS, NOWHERE, complex)
        nearby = points[present & (np.arange(KINDS) != aim.block)][:OTHERS]
        others[: len(nearby)] = nearby
        parts = complex(*pusher), points[aim.block], complex(*aim.target(centres, start)), others
        numbers = np.array([[aim.tolerance], [aim.sliding]], np.float32)
        return cls._make([*(np.array([part], np.complex64) for part in parts), *numbers])


class Steering(NamedTuple):
    move: np.ndarray  # of the pusher
    heading: np.ndarray  # the direction in which the block is to go
    arrived: np.ndarray


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.where(vectors == 0, 1, vectors / np.maximum(np.abs(vectors), 1e-9))


def within_reach(points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    off_centre, x, y = points - _MIDDLE, _HALF_X - margin, _HALF_Y - margin
    return _MIDDLE + off_centre.real.clip(-x, x) + 1j * off_centre.imag.clip(-y, y)


def _outside(points: np.ndarray, margin: np.ndarray | float = 0.0) -> np.ndarray:
    """How far beyond the workspace, once that has shrunk by `margin`."""
    off_centre = points - _MIDDLE
    beyond = np.abs(off_centre.real) + margin - _HALF_X, np.abs(off_centre.imag) + margin - _HALF_Y
    return np.maximum(beyond[0], 0) + np.maximum(beyond[1], 0)


def _overlap(points: np.ndarray, obstacles: np.ndarray, room: float) -> np.ndarray:
    """[n, points]"""
    return np.maximum(1 - np.abs(obstacles[:, :, None] - points[:, None]) / room, 0).sum(1)


def _intrusion(directions: np.ndarray, reach: np.ndarray, obstacles: np.ndarray, berth: float) -> np.ndarray:
    """[n, obstacles, directions]: how much deeper into each obstacle's berth a straight move would go."""
    seen = obstacles[:, :, None] * directions[:, None].conj()
    ahead, aside = seen.real, seen.imag
    passing = np.sqrt((ahead - np.minimum(np.maximum(ahead, 0), reach[:, None, None])) ** 2 + aside**2)
    return np.maximum(np.minimum(berth, np.abs(obstacles))[:, :, None] - passing, 0) / berth


def _best(choices: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return choices[np.arange(len(costs)), costs.argmin(1)]


def _detour(turns: np.ndarray) -> np.ndarray:
    return 0.5 * np.abs(turns) + 0.3 * turns**2


def _free_spot(now: Situation) -> np.ndarray:
    """Where any y will do, the nearest with room for the block. Against a block, its nearest free side."""
    sliding, contact = now.sliding[:, None] > 0.5, now.tolerance[:, None] > TO_CONTACT
    sides = 0.04 * unit(now.block - now.target)[:, None] * np.exp(1j * np.pi * _SPREAD)
    spots = now.target[:, None] + np.where(sliding, 0.22j * _SPREAD, contact * sides)
    overlap = _overlap(spots, now.others, 0.055)
    return _best(
        spots, 0.55 * overlap + np.abs(_SPREAD) * np.where(sliding, 0.22, 0.1) + 10 * _outside(spots, 0.05)
    )


def _heading(now: Situation, spot: np.ndarray) -> np.ndarray:
    turns, remaining = 1.8 * _FAN, np.maximum(np.abs(spot - now.block) - 0.01, 0.005)
    directions, reach = (
        unit(spot - now.block)[:, None] * np.exp(1j * turns),
        np.minimum(remaining, _LOOKAHEAD),
    )
    block = now.block[:, None]
    # A block that lies on the spot has to be shoved aside.
    avoided = ((np.abs(now.others - spot[:, None]) - 0.03) / 0.015).clip(0, 1)
    costs = 2.2 * (_intrusion(directions, reach, now.others - block, _BLOCK_BERTH) * avoided[..., None]).sum(
        1
    )
    stances = block - 0.036 * directions
    costs += 1.6 * _overlap(stances, now.others, 0.036) + 38 * _outside(stances)
    # A block that reaches the edge cannot be pushed back.
    margin = np.minimum(0.03 + 0.3 * remaining, 0.078)[:, None]
    costs += 28 * _outside(block + directions * np.minimum(reach, 0.05)[:, None], margin)
    ahead = block - now.pusher[:, None]
    costs += 0.24 * np.abs(np.angle(directions * ahead.conj())) * (np.abs(ahead) < 0.08)
    return _best(directions, costs + _detour(turns))


def _travel(now: Situation, off_line: np.ndarray) -> np.ndarray:
    away = now.pusher - now.block
    # Round the block: along the tangent to its circle from afar, and a chord at a time once on it.
    turn = np.maximum(np.arccos(_STANCE / np.maximum(np.abs(away), _STANCE)), 0.8)
    wanted = (
        within_reach(now.block + _STANCE * unit(away) * np.exp(-1j * off_line.clip(-turn, turn))) - now.pusher
    )
    # Never backwards, and straight at the last, so that it cannot dither in front of a gap.
    turns = 1.2 * np.minimum(1, np.abs(wanted) / 0.062)[:, None] * _FAN
    directions = unit(wanted)[:, None] * np.exp(1j * turns)
    obstacles = np.column_stack([now.block, now.others]) - now.pusher[:, None]
    intrusions = _intrusion(directions, np.minimum(np.abs(wanted), _LOOKAHEAD), obstacles, _PUSHER_BERTH)
    costs = (
        1.9 * intrusions[:, 0]
        + 7 * intrusions[:, 1:].sum(1)
        + 38 * _outside(now.pusher[:, None] + 0.02 * directions)
    )
    direction = _best(directions, costs + _detour(turns))
    step = (wanted * direction.conj()).real.clip(0.012, _TRAVEL_STEP)
    # Slowly where it has to squeeze past, so that it nudges blocks and does not fling them.
    squeeze = _intrusion(direction[:, None], step, obstacles, 0.038).max((1, 2))
    return direction * np.minimum(step, np.maximum(_TRAVEL_STEP - 0.2 * squeeze, _SQUEEZE_STEP))


def steer(now: Situation) -> Steering:
    spot = _free_spot(now)
    heading, away = _heading(now, spot), now.pusher - now.block
    off_line = np.angle(-away * heading.conj())
    pushing = (np.abs(off_line) < _ALIGNED) & (np.abs(away) < 0.07)
    advance = (0.001 + 0.4 * np.abs(spot - now.block)).clip(0.006, _PUSH_STEP) * (
        1 - 0.5 * np.abs(off_line) / _ALIGNED
    )
    push = -away - heading * (np.minimum(_CONTACT, np.abs(away)) - advance)
    push *= np.minimum(1, 0.03 / np.maximum(np.abs(push), 1e-9))
    arrived = np.abs(now.target - now.block) < now.tolerance
    return Steering(np.where(pushing, push, _travel(now, off_line)), heading, arrived)
