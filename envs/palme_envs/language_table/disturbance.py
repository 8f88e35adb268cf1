"""A person who waits until the work is finished, and then moves one block to undo it."""

import math
from random import Random

import numpy as np

from palme_envs.language_table import board, goals
from palme_envs.language_table.goals import Goal
from palme_envs.language_table.layouts import draw_point

_ELBOW_ROOM = 0.065  # from the pusher and every block
_TRIES = 500


def displace(
    goal: Goal, start: np.ndarray, layout: np.ndarray, pusher: tuple[float, float], random: Random
) -> tuple[int, tuple[float, float, float]] | None:
    """A block and its new pose, from which the goal can still be reached. None if there is no room."""
    blocks = goals.on_side(start, goal.where) if goal.task == "group" else board.blocks_in(layout)
    # Undoing work already done is what makes the rest of a plan wrong.
    travelled = board.length(board.centres(layout) - board.centres(start))
    blocks = [block for block in blocks if travelled[block] >= travelled[blocks].mean()] or blocks
    taken = np.vstack([board.centres(layout)[board.blocks_in(layout)], pusher])
    for _ in range(_TRIES):
        block = random.choice(blocks) if goal.block is None else goal.block
        moved = layout.copy()
        x, y, yaw = moved[block, 1:] = (*draw_point(random), random.uniform(-math.pi, math.pi))
        keeps_side = goal.task != "group" or y * board.SIDES[goal.where] > _ELBOW_ROOM / 2
        if (
            keeps_side
            and board.length(taken - (x, y)).min() > _ELBOW_ROOM
            and not goals.holds(goal, start, moved)
        ):
            return block, (x, y, yaw)
    return None
