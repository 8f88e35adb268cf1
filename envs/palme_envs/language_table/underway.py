"""Moments as episodes really reach them: a start, then the oracle's first commands, without physics."""

import math
from random import Random

import numpy as np

from palme_envs.language_table import board, goals, oracle
from palme_envs.language_table.aims import AIMED_AREA
from palme_envs.language_table.goals import TO_BLOCK, Goal
from palme_envs.language_table.layouts import draw_start, settle

_FALLS_SHORT = 0.2  # the share of last commands that leave their block on the way


def _push(layout: np.ndarray, command: Goal, arrives: bool, random: Random) -> None:
    assert command.block is not None
    others = {b: tuple(layout[b, 1:].tolist()) for b in board.blocks_in(layout) if b != command.block}
    to_block, start = command.task == TO_BLOCK, layout[command.block, 1:3].copy()
    goal_point = layout[command.other, 1:3] if to_block else board.PLACES[command.where]
    target, limit = (goal_point, 0.047) if to_block else (goal_point.clip(*AIMED_AREA), 0.1)
    if arrives:
        gap = random.uniform(0.04, 0.047) if to_block else random.uniform(0, 0.025)
    else:
        gap = 0.051 + random.expovariate(1 / 0.025)
    for spread in np.linspace(0.5, 3, 12):
        bearing = math.atan2(*(start - target)[::-1]) + random.gauss(0, spread)
        x, y = target + gap * np.array([math.cos(bearing), math.sin(bearing)])
        if pose := settle(command.block, x, y, random.uniform(-math.pi, math.pi), others):
            layout[command.block, 1:] = pose
            if not arrives or math.dist(pose[:2], goal_point) < limit:
                return


def draw(task: str, random: Random) -> tuple[np.ndarray, Goal, Goal | None]:
    """A layout, a `sort`, `group` or `closest` goal, and the last command."""
    layout, goal, last = draw_start(board.EIGHT, random)[0], Goal(task), None
    if task == "group":
        goal = Goal(
            task,
            where=max(random.sample(list(board.SIDES), 2), key=lambda s: len(goals.on_side(layout, s)) > 2),
        )
    elif task == "closest":
        place = random.choice(list(board.PLACES))
        block = goals.by_distance(layout, board.PLACES[place])[0][1]
        goal = Goal(task, block, goals.partner(layout, block), place)
    needed = len(oracle.commands_for(goal, layout))
    for left in reversed(range(needed + 1 if random.random() < 0.2 else random.randint(1, needed + 1))):
        if commands := oracle.commands_for(goal, layout):
            # A planner's choice among the commands that remain is not always the oracle's.
            last = commands[0] if random.random() < 0.8 else random.choice(commands)
            _push(layout, last, bool(left) or random.random() > _FALLS_SHORT, random)
    return layout, goal, last
