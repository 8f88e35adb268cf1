"""A seed's scene and goal, shared by the environment and the planning questions."""

from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.errors import TaskError
from palme_envs.tamp.logic import REFERRALS, TABLE, Goal, Layout, count_moves, shortest_plan
from palme_envs.tamp.scene import COLOURS, MAX_CUBES, MIN_CUBES, Scene, draw_scene

TASKS = ("p1", "p2", "free")
DEFAULT_CUBES = (3, 5)
GOAL_NAMES = (None, *COLOURS, TABLE, *REFERRALS)


class Problem(NamedTuple):
    scene: Scene
    goal: Goal | None


def cube_range(cubes: int | tuple[int, int]) -> tuple[int, int]:
    fewest, most = (cubes, cubes) if isinstance(cubes, int) else cubes
    if not MIN_CUBES <= fewest <= most <= MAX_CUBES:
        raise TaskError(f"TAMP has {MIN_CUBES} to {MAX_CUBES} cubes, not {cubes}.")
    return fewest, most


def possible_goals(layout: Layout, task: str) -> list[Goal]:
    names = layout.names
    if task == "p1":
        return [Goal(name) for name in names]
    return [Goal(name, onto) for name in names for onto in names if name != onto]


def draw_problem(
    task: str, seed: int, cubes: tuple[int, int] = DEFAULT_CUBES, alike: bool = False
) -> Problem:
    """No goal starts solved, and three seeds in four need a cube moved out of the way first."""
    random = Random(seed)
    count = random.randint(*cubes)
    while True:
        scene = draw_scene(random, count, alike)
        if task == "free":
            return Problem(scene, None)
        goals = possible_goals(scene.layout, task)
        moves = [count_moves(shortest_plan(scene.layout, goal)) for goal in goals]
        fitting = [g for g, n in zip(goals, moves, strict=True) if (n == 1 if seed % 4 == 3 else n > 1)]
        if fitting:
            return Problem(scene, random.choice(fitting))


def encode_goal(goal: Goal | None, scene: Scene) -> np.ndarray:
    return np.array([GOAL_NAMES.index(name) for name in (scene.spoken(goal) if goal else (None, None))])


def decode_goal(code: np.ndarray) -> Goal | None:
    cube, onto = (GOAL_NAMES[index] for index in code)
    return Goal(cube, onto) if cube else None
