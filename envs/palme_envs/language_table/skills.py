"""Commands as skills: the scripted pusher, and the rule that ends any pusher's command."""

import cmath
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from palme_envs.language_table import board
from palme_envs.language_table.aims import Aim, aim_of
from palme_envs.language_table.grammar import parse_command
from palme_envs.language_table.steering import Situation, steer

STEPS_A_COMMAND, MAX_COMMANDS = 40, 40
_BACKING_STEPS, _BACKING_STEP = 3, 0.025  # metres
_BACKING_TURNS = (0.0, 0.9, -0.9, -1.5, 1.5)  # radians: another way each time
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
    """A pusher as an agent's policy. A command's last step is a pause, in which the blocks come to rest.

    A command that comes twice running has failed, often because the rod hides its block. Nothing would go
    differently from the same place, so the pusher first backs away from its last move.
    """

    def __init__(self, pusher: Pusher, steps: int | None = STEPS_A_COMMAND) -> None:
        """With no limit on `steps`, a command never ends."""
        self.pusher, self.inputs, self._steps = pusher, pusher.inputs, steps
        self.new_episode()

    def new_episode(self) -> None:
        self._skill, self._repeats, self._heading = "", 0, 0j

    def start(self, skill: str) -> None:
        self.pusher.reset()
        self._repeats = self._repeats + 1 if skill == self._skill else 0
        self._skill, self._left, self._backing = skill, self._steps, _BACKING_STEPS * bool(self._repeats)

    def act(self, observation: Observation) -> np.ndarray | None:
        if self._left == 0:
            return None
        if self._backing:
            self._backing, self._left = self._backing - 1, self._left and self._left - 1
            turn = _BACKING_TURNS[self._repeats % len(_BACKING_TURNS)]
            return action_for(-self._heading * cmath.rect(_BACKING_STEP, turn), observation)
        action = self.pusher.act({**observation, "instruction": self._skill})
        if move := complex(*action):
            self._heading = move / abs(move)
        if self._left is not None:
            self._left = 0 if self.pusher.arrived else self._left - 1
        return hold_still() if self._left == 0 else action
