"""The kitchen's scripted skills. They read true poses. An infeasible one ends without moving."""

import math

import numpy as np

from palme_envs.effector import CLOSE, OPEN, move_toward
from palme_envs.kitchen import logic
from palme_envs.kitchen.grammar import parse_skill
from palme_envs.kitchen.logic import Skill
from palme_envs.kitchen.room import BASE_STEP, HANDLE, HOME, PLACES, TRAVEL, USER
from palme_envs.kitchen.scene import Scene, grip_height
from palme_envs.motions import ArmSkills, Motion

_DROP = 0.002
_OPEN_GAP = 0.07
_BRAKING_STEPS = 3


class KitchenSkills(ArmSkills):
    inputs = ("state", "effector", "effector_target", "base_target")

    def __init__(self) -> None:
        super().__init__(HOME)

    def start(self, skill: str) -> None:
        self._motion = (np.pad(action, (0, 8 - len(action))) for action in self._run(parse_skill(skill)))

    @property
    def _scene(self) -> Scene:
        return Scene.from_state(self._observation["state"])

    def _run(self, skill: Skill) -> Motion:
        verb, name = skill
        if verb in (logic.GO, logic.BRING) and logic.feasible(self._scene, skill):
            yield from self._drive(name if verb == logic.GO else USER)
        if verb == logic.BRING and self._scene.here == USER:
            verb = logic.PUT
        if verb not in (logic.GO, logic.BRING) and logic.feasible(self._scene, Skill(verb, name)):
            if verb in (logic.PICK, logic.PUT):
                yield from self._pick(name) if verb == logic.PICK else self._put(name)
            else:
                yield from self._slide_drawer(TRAVEL * (verb == logic.OPEN))
            yield from self._move(HOME, settle=True)
        yield from self._open_if_empty()

    def _open_if_empty(self) -> Motion:
        if not self._scene.held and self._observation["effector"][4] < _OPEN_GAP:
            yield from self._fingers(HOME, OPEN)

    def _drive(self, place: str) -> Motion:
        """In equal steps, so that a stall leaves the base visibly short of the place."""
        change = (np.array(PLACES[place].station) - self._observation["base_target"]) / BASE_STEP
        steps = math.ceil(np.abs(change).max() - 1e-3)
        for _ in range(steps):
            before = self._observation["base_target"]
            yield np.pad(change / steps, (5, 0)).astype(np.float32)
            if np.array_equal(before, self._observation["base_target"]):
                break
        for _ in range(_BRAKING_STEPS):
            yield move_toward(HOME, HOME, 0.0)

    def _pick(self, name: str) -> Motion:
        x, y, z, yaw = self._scene.base.local(*self._scene.things[name])
        pose = np.array([x, y, z + grip_height(name), math.remainder(yaw, math.pi)])
        yield from self._open_if_empty()
        yield from self._move(self._overhead(pose))
        yield from self._lower(pose, CLOSE)
        yield from self._move(pose + np.array([0, 0, 0.04, 0]), speed=0.35)
        yield from self._move(self._overhead(pose))

    def _put(self, name: str) -> Motion:
        scene = self._scene
        spot = scene.free_spot(name, scene.here or USER)
        assert spot
        pose = np.array(scene.base.local(*spot))
        pose[2] += self._observation["effector"][2] - scene.things[name][2] + _DROP
        yield from self._move(self._overhead(pose))
        yield from self._lower(pose, OPEN)
        yield from self._move(self._overhead(pose))

    def _slide_drawer(self, opening: float) -> Motion:
        start, end = (np.array([HANDLE[0] - out, *HANDLE[1:], 0]) for out in (self._scene.drawer, opening))
        yield from self._move(self._overhead(start))
        yield from self._lower(start, CLOSE)
        while np.abs((target := self._observation["effector_target"]) - end).max() > 1e-4:
            if self._observation["effector"][4] > 0.04:  # it slipped
                break
            yield move_toward(target, end, 0.0, 0.35)
        yield from self._fingers(target, OPEN)
        yield from self._move(self._overhead(target))
