"""The Franka Panda from pybullet_data, with its hand pointing down."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pybullet_data

from palme_envs.simulation import Simulation, pybullet

URDF = Path(pybullet_data.getDataPath(), "franka_panda", "panda.urdf")
_TORQUES = [87, 87, 87, 87, 12, 12, 12]
_FINGER_FORCE = 20.0
_FINGER_SPEED = 0.2
FULL_OPENING = 0.08

# Link geometry in metres, as in the URDF.
_SHOULDER_HEIGHT = 0.333
_UPPER_ARM = complex(0.316, 0.0825)
_FOREARM = complex(0.384, -0.0825)
_WRIST_FORWARD = 0.088
_WRIST_TO_GRASP = 0.212


def joint_angles(x: float, y: float, z: float, yaw: float) -> list[float]:
    """Exact inverse kinematics: with joints 3 and 5 at zero the arm is two links in a plane."""
    reach, rise = math.hypot(x, y) - _WRIST_FORWARD, z + _WRIST_TO_GRASP - _SHOULDER_HEIGHT
    upper, fore = abs(_UPPER_ARM), abs(_FOREARM)
    span = min(math.hypot(reach, rise), upper + fore - 1e-3)
    lean = math.atan2(reach, rise)
    upper_lean = lean - math.acos((upper**2 + span**2 - fore**2) / (2 * upper * span))
    fore_lean = lean + math.acos((fore**2 + span**2 - upper**2) / (2 * fore * span))
    shoulder = upper_lean - math.atan2(_UPPER_ARM.imag, _UPPER_ARM.real)
    wrist = fore_lean - math.atan2(_FOREARM.imag, _FOREARM.real)
    base = math.atan2(y, x)
    return [base, shoulder, 0.0, shoulder - wrist, 0.0, wrist, base - yaw + math.pi / 4]


class Panda:
    def __init__(self, simulation: Simulation, urdf: Path = URDF, joints_before: int = 0) -> None:
        self._simulation = simulation
        joints = list(range(joints_before, joints_before + 12))
        self._joints, self._fingers, self._grasp_link = joints[:7], joints[9:11], joints[11]
        self.body = simulation.loadURDF(str(urdf), useFixedBase=True)
        # The real fingers share one drive; without this a held object drifts sideways.
        gear = simulation.createConstraint(
            self.body,
            self._fingers[0],
            self.body,
            self._fingers[1],
            pybullet.JOINT_GEAR,
            (1, 0, 0),
            (0, 0, 0),
            (0, 0, 0),
        )
        simulation.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=50)

    def teleport(self, pose: np.ndarray, opening: float) -> None:
        angles = [*joint_angles(*pose), opening / 2, opening / 2]
        for joint, angle in zip(self._joints + self._fingers, angles, strict=True):
            self._simulation.resetJointState(self.body, joint, angle)
        self.drive_to(pose)
        self.drive_fingers(opening)

    def drive_to(self, pose: Iterable[float]) -> None:
        self._simulation.setJointMotorControlArray(
            self.body,
            self._joints,
            pybullet.POSITION_CONTROL,
            joint_angles(*pose),
            forces=_TORQUES,
            positionGains=[0.25] * len(self._joints),
        )

    def drive_fingers(self, opening: float) -> None:
        for finger in self._fingers:
            self._simulation.setJointMotorControl2(
                self.body,
                finger,
                pybullet.POSITION_CONTROL,
                opening / 2,
                force=_FINGER_FORCE,
                positionGain=0.3,
                maxVelocity=_FINGER_SPEED,
            )

    def sense(self) -> list[float]:
        """The grasp point's x, y, z and yaw, and the gap between the fingers."""
        link = self._simulation.getLinkState(self.body, self._grasp_link, computeForwardKinematics=True)
        opening = sum(state[0] for state in self._simulation.getJointStates(self.body, self._fingers))
        return [*link[4], pybullet.getEulerFromQuaternion(link[5])[2], opening]

    def gripped_body(self) -> int | None:
        left, right = (
            {contact[2] for contact in self._simulation.getContactPoints(self.body, linkIndexA=finger)}
            for finger in self._fingers
        )
        return max(left & right, default=None)
