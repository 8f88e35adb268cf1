"""Commands as skills: the scripted pusher, and the rule that ends any pusher's command."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from palme_envs.language_table import board
from palme_envs.language_table.aims import Aim, aim_of
from palme_envs.language_table.grammar import parse_command
from palme_envs.language_table.steering import Situation, steer

STEPS_A_COMMAND, MAX_COMMANDS = 40, 40
EFFECTOR_INPUTS = ("effector_translation", "effector_target_translation")
Observation = Mapping[str, Any]


class Pusher(Protocol):
    """Follows `observation["instruction"]`."""

    inputs: tuple[str, ...]
    arrived: bool  # its own opinion, at the last step

    def reset(self) -> None: ...

    def act(self, observation: Observation) -> np.ndarray: ...


def hold_still() -> np.ndarray:
    return np.zeros(2, np.float32)


def action_for(move: complex, observation: Observation) -> np.ndarray:
    """A move counts from the pusher, and an action from its last target."""
    lag = np.subtract(*(observation[key] for key in EFFECTOR_INPUTS))
    return (
        (lag + np.array([move.real, move.imag])).clip(-board.MAX_ACTION, board.MAX_ACTION).astype(np.float32)
    )


class ScriptedPusher:
    """The expert. It reads true poses, and commands in their plain wording."""

    inputs: tuple[str, ...] = ("state", *EFFECTOR_INPUTS)

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.arrived = False
        self._command: tuple[str, Aim, np.ndarray] | None = None

    def act(self, observation: Observation) -> np.ndarray:
        layout, text = observation["state"], observation["instruction"]
        centres, present = board.centres(layout), layout[:, 0] > 0
        if self._command is None or self._command[0] != text:
            aim = aim_of(parse_command(text), layout)
            self._command = text, aim, centres[aim.block].copy()
        _, aim, start = self._command
        steering = steer(Situation.of(aim, centres, present, start, observation["effector_translation"]))
        possible = present[aim.block] and present[aim.references > 0].all()
        self.arrived = bool(steering.arrived[0] or not possible)
        return hold_still() if self.arrived else action_for(steering.move[0], observation)


class PushSkills:
    """A pusher as an agent's policy. A command's last step is a pause, in which the blocks come to rest."""

    def __init__(self, pusher: Pusher, steps: int | None = STEPS_A_COMMAND) -> None:
        """With no limit on `steps`, a command never ends."""
        self.pusher, self.inputs, self._steps = pusher, pusher.inputs, steps

    def start(self, skill: str) -> None:
        self.pusher.reset()
        self._skill, self._left = skill, self._steps

    def act(self, observation: Observation) -> np.ndarray | None:
        if self._left == 0:
            return None
        action = self.pusher.act({**observation, "instruction": self._skill})
        if self._left is not None:
            self._left = 0 if self.pusher.arrived else self._left - 1
        return hold_still() if self._left == 0 else action
