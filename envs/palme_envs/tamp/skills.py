"""Scripted grasp and place skills. They read true poses, as the paper's do.

A skill never clears an obstacle: asked for something infeasible, it goes home and ends.
"""

import math
from collections.abc import Generator
from random import Random

import numpy as np

from palme_envs.effector import CLOSE, OPEN, move_toward
from palme_envs.motions import ArmSkills, Motion
from palme_envs.tamp.grammar import parse_skill
from palme_envs.tamp.logic import TABLE, Skill
from palme_envs.tamp.scene import HOME, X_RANGE, Y_RANGE, Cube, Scene, clearance

_HAND_HALF_LENGTH, _HAND_HALF_WIDTH = 0.105, 0.035  # along and across the line of the fingers
_HAND_ABOVE_GRASP = 0.03
_DROP = 0.001


def _hand_room(x: float, y: float, z: float, yaw: float, others: list[Cube]) -> float:
    """Metres between the hand and the nearest cube tall enough to meet it."""
    room = 1.0
    for cube in others:
        if cube.top > z + _HAND_ABOVE_GRASP:
            dx, dy = cube.x - x, cube.y - y
            across = abs(dx * math.cos(yaw) + dy * math.sin(yaw)) - _HAND_HALF_WIDTH
            along = abs(dy * math.cos(yaw) - dx * math.sin(yaw)) - _HAND_HALF_LENGTH
            room = min(room, max(across, along) - cube.size / math.sqrt(2))
    return room


def _hand_pose(cube: Cube, yaws: list[float], others: list[Cube]) -> np.ndarray:
    """At the cube, with the first of `yaws` that leaves a centimetre of room, or else the roomiest."""
    yaw = max(yaws, key=lambda yaw: min(0.01, _hand_room(cube.x, cube.y, cube.z, yaw, others)))
    return np.array([cube.x, cube.y, cube.z, yaw])


def _free_spot(cube: Cube, others: list[Cube]) -> Cube:
    random = Random(cube.name)  # the same scene always gives the same spot
    spots = (cube.on_table(random.uniform(*X_RANGE), random.uniform(*Y_RANGE)) for _ in range(200))
    return max(spots, key=lambda spot: min(0.01, clearance([spot], others)))


class ScriptedSkills(ArmSkills):
    inputs = ("state", "effector", "effector_target")

    def __init__(self) -> None:
        super().__init__(HOME)

    def start(self, skill: str) -> None:
        self._motion = self._run(parse_skill(skill))

    @property
    def _scene(self) -> Scene:
        return Scene.from_state(self._observation["state"])

    def _run(self, skill: Skill) -> Motion:
        pose = yield from self._approach(self._scene.resolved(skill))
        if pose is not None:
            yield from self._lower(pose, CLOSE if skill.verb == "grasp" else OPEN)
            yield from self._move(self._overhead(pose))
        if not self._scene.held:
            yield move_toward(HOME, HOME, OPEN)
        yield from self._move(HOME, settle=True)

    def _approach(self, skill: Skill) -> Generator[np.ndarray, None, np.ndarray | None]:
        # Twice, because a person may change the scene while the hand travels.
        for _ in range(2):
            pose = self._working_pose(skill)
            if pose is None:
                return None
            yield from self._move(self._overhead(pose))
        return pose

    def _working_pose(self, skill: Skill) -> np.ndarray | None:
        scene = self._scene
        if scene.layout.after(skill) is None:
            return None
        if not scene.held:
            cube = scene[skill.name]
            yaws = [cube.yaw, cube.yaw - math.copysign(math.pi / 2, cube.yaw)]
            return _hand_pose(cube, yaws, scene.resting(besides=cube.name))
        held, others = scene[scene.held], scene.resting()
        placed = _free_spot(held, others) if skill.name == TABLE else held.on(scene[skill.name])
        pose = _hand_pose(placed, [0.0, 0.4, -0.4, 0.8, -0.8, 1.2, -1.2, math.pi / 2], others)
        pose[2] += self._observation["effector"][2] - held.z + _DROP
        return pose
