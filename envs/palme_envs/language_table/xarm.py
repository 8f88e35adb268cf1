"""The xArm that holds the pusher. It is only drawn, and touches nothing."""

import math
from pathlib import Path

import pybullet_data

from palme_envs.language_table.board import PUSHER_CLEARANCE, PUSHER_LENGTH
from palme_envs.simulation import Simulation, pybullet

_JOINTS, _WRIST = range(1, 7), 6
_ELBOW_UP = (0.16, -0.5, 0.0, 0.34)  # joints 2 to 5, where the search for a pose starts
_DOWN = pybullet.getQuaternionFromEuler((0, math.pi, 0))


class XArm:
    def __init__(self) -> None:
        self.world = Simulation()
        path = Path(pybullet_data.getDataPath()) / "xarm" / "xarm6_robot_white.urdf"
        self._body = self.world.loadURDF(str(path))

    def hold_rod_at(self, pusher: tuple[float, float]) -> None:
        bearing = math.atan2(pusher[1], pusher[0])
        self._bend((bearing, *_ELBOW_UP, bearing - math.pi))
        wrist = *pusher, 2 * PUSHER_CLEARANCE + PUSHER_LENGTH
        self._bend(
            self.world.calculateInverseKinematics(
                self._body, _WRIST, wrist, _DOWN, maxNumIterations=100, residualThreshold=1e-5
            )
        )

    def _bend(self, angles: tuple[float, ...]) -> None:
        for joint, angle in zip(_JOINTS, angles, strict=True):
            self.world.resetJointState(self._body, joint, angle)
