"""Still frames without physics. The arm is at home whenever a planner looks, so it is drawn only once."""

import functools

import numpy as np

from palme_envs.kitchen.furniture import add_drawer, add_room, add_thing, pose_of
from palme_envs.kitchen.room import HOME
from palme_envs.kitchen.scene import Scene
from palme_envs.kitchen.things import THINGS
from palme_envs.kitchen.world import look
from palme_envs.mobile_panda import MobilePanda
from palme_envs.panda import FULL_OPENING
from palme_envs.poses import Pose
from palme_envs.simulation import Picture, Simulation

_AWAY = (0.0, 0.0, 10.0, 0.0)


class Stage:
    def __init__(self) -> None:
        self._room, self._robot = Simulation(), Simulation()
        add_room(self._room)
        self._drawer, self._arm = add_drawer(self._room), MobilePanda(self._robot)
        self._bodies = {name: add_thing(self._room, name, _AWAY) for name in THINGS}
        self._arms: dict[float, Picture] = {}

    def frame(self, scene: Scene) -> np.ndarray:
        self._room.resetJointState(self._drawer, 0, scene.drawer)
        for name, body in self._bodies.items():
            self._room.resetBasePositionAndOrientation(body, *pose_of(scene.things.get(name, _AWAY)))
        opening = THINGS[scene.held].size[1] if scene.held else FULL_OPENING
        if opening not in self._arms:
            self._arm.teleport(HOME, opening)
            self._arms[opening] = look(self._robot, Pose(0, 0, 0))
        return self._arms[opening].over(look(self._room, scene.base)).rgb


shared_stage = functools.cache(Stage)
