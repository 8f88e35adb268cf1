"""End-effector commands: what an action means, for the arm and for whoever drives it.

An action is five numbers in [-1, 1]: changes to the target's x, y, z and yaw, and the gripper
(above zero opens it, below zero closes it, zero leaves it as it is).
"""

import numpy as np

ARM_ACTION = ("x", "y", "z", "yaw", "gripper")
CONTROL_HZ = 10
MAX_CHANGE = np.array([0.05, 0.05, 0.05, 0.3])  # metres and radians a step
OPEN, CLOSE = 1.0, -1.0


def move_toward(target: np.ndarray, wanted: np.ndarray, gripper: float, speed: float = 1.0) -> np.ndarray:
    """The action that takes the target along a straight line to `wanted`."""
    change = (wanted - target) / MAX_CHANGE
    change /= max(1.0, np.abs(change).max() / speed)
    return np.append(change, gripper).astype(np.float32)
