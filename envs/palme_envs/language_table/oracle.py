"""The scripted planner: the true layout and the true goal in, the commands that remain out.

It stops a little inside each task's limit, so that a planner which copies it from pixels can afford to err.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from palme_envs.errors import NEEDS_TASK, TaskError
from palme_envs.grammar import Plan
from palme_envs.language_table import board, goals
from palme_envs.language_table.board import CORNERS, PLACES, blocks_in, centres, length
from palme_envs.language_table.goals import TO_BLOCK, TO_PLACE, TO_ROW, Goal
from palme_envs.language_table.grammar import print_command

INPUTS = ("state", "start", "goal")
TOUCHING, AT_PLACE, GROUPED, IN_ROW = 0.0485, 0.105, 0.07, 0.022
_HUB_OFFSET = 0.15


def corner_of(block: int) -> str:
    return CORNERS[board.colour_of(block)]


def to_places(layout: np.ndarray, places: Mapping[int, str]) -> list[Goal]:
    """The block nearest to its place first, which clears the way for the others."""
    gaps = sorted((length(centres(layout)[block] - PLACES[place]), block) for block, place in places.items())
    return [Goal(TO_PLACE, block, where=places[block]) for gap, block in gaps if gap > AT_PLACE]


def hub_of(layout: np.ndarray, side: str) -> int:
    """The block that a group forms around: well away from the midline, which no block may cross."""
    point = board.MIDDLE + np.array([0, _HUB_OFFSET * board.SIDES[side]])
    return min(goals.on_side(layout, side), key=lambda block: length(centres(layout)[block] - point))


def _group(layout: np.ndarray, side: str) -> list[Goal]:
    """The farthest from the hub first."""
    members = goals.on_side(layout, side)
    if not members or goals.spread(centres(layout)[members]).max() < GROUPED:
        return []
    hub = hub_of(layout, side)
    (_, farthest), *others = (
        gap for gap in reversed(goals.by_distance(layout, centres(layout)[hub])) if gap[1] in members
    )
    return [
        Goal(TO_BLOCK, block, hub) for block in (farthest, *(block for gap, block in others if gap > GROUPED))
    ]


def to_row(layout: np.ndarray, blocks: Sequence[int]) -> list[Goal]:
    """The farthest from the middle row first."""
    gaps = sorted((abs(layout[block, 1] - goals.ROW_X), block) for block in blocks)
    return [Goal(TO_ROW, block) for gap, block in reversed(gaps) if gap > IN_ROW]


def commands_for(goal: Goal, layout: np.ndarray, start: np.ndarray | None = None) -> list[Goal]:
    if goal.task in ("closest", TO_BLOCK):
        apart = length(centres(layout)[goal.block] - centres(layout)[goal.other]) > TOUCHING
        return [Goal(TO_BLOCK, goal.block, goal.other)] * bool(apart)
    if goal.task in goals.COMMANDS:
        return [] if goals.holds(goal, layout if start is None else start, layout) else [goal]
    if goal.task == "sort":
        return to_places(layout, {block: corner_of(block) for block in blocks_in(layout)})
    return _group(layout, goal.where) if goal.task == "group" else to_row(layout, blocks_in(layout))


def plan(observation: Mapping[str, Any]) -> Plan:
    goal = Goal.decode(observation["goal"])
    if goal.task == "free":
        raise TaskError(NEEDS_TASK)
    return Plan(tuple(map(print_command, commands_for(goal, observation["state"], observation["start"]))))
