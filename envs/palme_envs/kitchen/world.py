"""The kitchen in pybullet."""

import numpy as np

from palme_envs.arm_world import TICKS, begin
from palme_envs.kitchen.furniture import add_drawer, add_room, add_thing, pose_of
from palme_envs.kitchen.room import FRAME_SIZE, HOME, head_camera
from palme_envs.kitchen.scene import Scene
from palme_envs.mobile_panda import MobilePanda
from palme_envs.panda import FULL_OPENING
from palme_envs.poses import Pose
from palme_envs.simulation import Light, Picture, Simulation, pybullet


def look(simulation: Simulation, base: Pose) -> Picture:
    """Through the head camera. The light turns with it, so that the arm always looks the same."""
    light = Light(Pose(0, 0, base.yaw).world(-1.0, -0.8, 2.0)[:3], 0.6, 0.4)
    return simulation.photograph(head_camera(base), FRAME_SIZE, light)


class World:
    def __init__(self, simulation: Simulation, scene: Scene) -> None:
        self._simulation = simulation
        begin(simulation)
        add_room(simulation)
        self._drawer = add_drawer(simulation)
        self._bodies = {name: add_thing(simulation, name, at) for name, at in scene.things.items()}
        self.arm = MobilePanda(simulation)
        self.arm.teleport_base(scene.base)
        self.arm.teleport(HOME, FULL_OPENING)

    def move(self, start: np.ndarray, end: np.ndarray) -> None:
        """Each is the hand's target, then the base's."""
        for targets in np.linspace(start, end, TICKS + 1)[1:].tolist():
            self.arm.drive_to(targets[:4])
            self.arm.drive_base(targets[4:])
            self._simulation.stepSimulation()

    def change_by_hand(self, before: Scene, after: Scene) -> None:
        """What a person reaching into the scene does. Only disturbances use it."""
        self._simulation.resetJointState(self._drawer, 0, after.drawer)
        for name, at in after.things.items():
            if at != before.things[name]:
                self._simulation.resetBasePositionAndOrientation(self._bodies[name], *pose_of(at))

    def scene(self) -> Scene:
        things, gripped = {}, self.arm.gripped_body()
        for name, body in self._bodies.items():
            (x, y, z), orientation = self._simulation.getBasePositionAndOrientation(body)
            things[name] = x, y, z, pybullet.getEulerFromQuaternion(orientation)[2]
        held = next((name for name, body in self._bodies.items() if body == gripped), None)
        return Scene(things, self.arm.base(), self._simulation.getJointState(self._drawer, 0)[0], held)
