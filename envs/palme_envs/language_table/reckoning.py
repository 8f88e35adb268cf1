"""Where the pusher has been told to go."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from palme_envs.language_table import board
from palme_envs.language_table.skills import EFFECTOR_INPUTS


def next_target(target: Any, action: np.ndarray) -> np.ndarray:
    move = action.astype(np.float64).clip(-board.MAX_ACTION, board.MAX_ACTION)
    return (target + move).clip(*board.WORKSPACE)


class Reckoning:
    """For a robot that reports only the pusher's position: it starts at rest, and takes every action."""

    position, target = EFFECTOR_INPUTS

    def __init__(self) -> None:
        self._target: np.ndarray | None = None

    def complete(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        if self.target in observation or self._target is None:
            self._target = observation.get(self.target, observation.get(self.position))
        return {self.target: np.asarray(self._target, np.float32), **observation}

    def moved(self, action: np.ndarray) -> None:
        if self._target is not None:
            self._target = next_target(self._target, action)
