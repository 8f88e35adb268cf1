"""What the arm's scripted skills are made of."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from palme_envs.effector import move_toward

_SETTLED = 0.002
_MAX_SETTLING_STEPS = 5
_FINGER_STEPS = 2

Motion = Iterator[np.ndarray]


class ArmSkills:
    """A policy whose skills are generators of actions. A subclass sets `_motion` in `start`."""

    def __init__(self, home: np.ndarray) -> None:
        self._home = home
        self._motion: Motion = iter(())
        self._observation: Mapping[str, Any] = {}

    def act(self, observation: Mapping[str, Any]) -> np.ndarray | None:
        """The next action, or None once the skill has ended."""
        self._observation = observation
        return next(self._motion, None)

    def _overhead(self, pose: np.ndarray) -> np.ndarray:
        return np.array([pose[0], pose[1], self._home[2], pose[3]])

    def _lower(self, pose: np.ndarray, gripper: float) -> Motion:
        """Down to the pose, where the fingers open or close."""
        yield from self._move(pose + np.array([0, 0, 0.02, 0]))
        yield from self._move(pose, speed=0.4, settle=True)
        yield from self._fingers(pose, gripper)

    def _fingers(self, pose: np.ndarray, gripper: float) -> Motion:
        for _ in range(_FINGER_STEPS):
            yield move_toward(pose, pose, gripper)

    def _move(self, pose: np.ndarray, speed: float = 1.0, settle: bool = False) -> Motion:
        # The arm clips its target to its reach, so a target that stops moving has arrived too.
        previous = np.full(4, np.inf)
        while (
            min(np.abs((target := self._observation["effector_target"]) - p).max() for p in (pose, previous))
            > 1e-4
        ):
            previous = target
            yield move_toward(target, pose, 0.0, speed)
        for _ in range(_MAX_SETTLING_STEPS if settle else 0):
            if np.abs(self._observation["effector"][:3] - pose[:3]).max() < _SETTLED:
                return
            yield move_toward(pose, pose, 0.0)
