"""A task's start and goal. None starts solved."""

from random import Random

import numpy as np

from palme_envs.errors import TaskError
from palme_envs.language_table import board, goals
from palme_envs.language_table.board import DIRECTIONS, NAMES, PLACES, START_AREA, centres, length
from palme_envs.language_table.goals import ALONG, BESIDE, SEPARATE, TO_BLOCK, TO_PLACE, TO_ROW, Goal
from palme_envs.language_table.layouts import Blocks, draw_blocks, draw_start

# No command that the policy trains on names both blocks of one of these pairs.
UNSEEN_PAIRS = tuple(
    frozenset(map(NAMES.index, pair))
    for pair in (
        ("red moon", "green cube"),
        ("blue cube", "yellow star"),
        ("green star", "red pentagon"),
        ("yellow pentagon", "blue moon"),
    )
)
CLEAR_MARGIN = 0.02  # half a block: a nearer tie for "closest", or a block astride the midline, has no answer
_SMALLEST_GROUP = 3


def names_unseen_pair(blocks: list[int | None]) -> bool:
    return any(pair.issubset(blocks) for pair in UNSEEN_PAIRS)


def _tightest(layout: np.ndarray) -> int | None:
    """The block whose neighbours are nearest on average."""
    crowding = [
        (length(centres(layout)[near] - centres(layout)[block]).mean(), block)
        for block in board.blocks_in(layout)
        if (near := goals.neighbours(layout, block))
    ]
    return min(crowding)[1] if crowding else None


def _propose(task: str, layout: np.ndarray, random: Random) -> Goal | None:
    block, other = random.sample(board.blocks_in(layout), 2)
    at, place, direction = centres(layout), random.choice(list(PLACES)), random.choice(list(DIRECTIONS))
    if task == TO_BLOCK:
        return Goal(task, block, other) if length(at[block] - at[other]) >= goals.TOUCHING + 0.01 else None
    if task in (TO_PLACE, TO_ROW):
        return Goal(task, block, where=place if task == TO_PLACE else "")
    if task == ALONG:
        goal = Goal(task, block, where=direction, slightly=random.random() < 0.5)
        return goal if board.inside(at[block] + goal.offset, START_AREA) else None
    if task == BESIDE:
        goal = Goal(task, block, other, direction)
        return goal if board.inside(at[other] + goal.offset, START_AREA) else None
    if task == SEPARATE:
        if (tightest := _tightest(layout)) is None:
            return None
        centroid = at[goals.neighbours(layout, tightest)].mean(0)
        away = at[tightest] - centroid
        fits = board.inside(centroid + goals.SEPARATED * away / length(away), START_AREA)
        return Goal(task, tightest) if fits else None
    if task == "closest":
        (nearest, block), (next_nearest, _), *_ = goals.by_distance(layout, PLACES[place])
        clear = next_nearest - nearest >= CLEAR_MARGIN
        return Goal(task, block, goals.partner(layout, block), place) if clear else None
    if task == "group":
        side = random.choice(list(board.SIDES))
        clear = np.abs(at[board.blocks_in(layout), 1]).min() >= CLEAR_MARGIN
        return (
            Goal(task, where=side) if clear and len(goals.on_side(layout, side)) >= _SMALLEST_GROUP else None
        )
    return Goal(task)


def check_task(task: str, blocks: Blocks, held_out: bool) -> None:
    if task not in goals.TASKS:
        raise TaskError(f"Unknown task {task!r} for Language-Table. Choose from: {', '.join(goals.TASKS)}.")
    chosen = tuple(draw_blocks(blocks, Random(0)))
    if (task in goals.LONG_TASKS or held_out) and (blocks == "any" or chosen != board.EIGHT):
        raise TaskError(f"Long tasks and held-out pairs need the set of eight blocks, not {blocks!r}.")
    if held_out and task not in (*goals.LONG_TASKS, TO_BLOCK, BESIDE):
        raise TaskError(f"Nothing of the task {task!r} is held out: only long tasks and pairs of blocks are.")


def draw_problem(
    task: str, random: Random, blocks: Blocks = 8, unseen_pairs: bool = False
) -> tuple[np.ndarray, np.ndarray, Goal]:
    """A layout, the pusher's position and the goal."""
    chosen = draw_blocks(blocks, random)
    while True:
        layout, pusher = draw_start(chosen, random)
        for _ in range(1 if task in (SEPARATE, "group") else 20):
            goal = _propose(task, layout, random)
            if goal and (not unseen_pairs or names_unseen_pair([goal.block, goal.other])):
                if not goals.holds(goal, layout, layout):
                    return layout, pusher, goal
                break
