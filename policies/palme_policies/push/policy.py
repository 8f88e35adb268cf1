"""Language-Table's low level: frame, pusher's position and command text in, action out."""

from pathlib import Path

import numpy as np

from palme import Tokenizer, storage
from palme_encoders.compiled import compiled
from palme_encoders.errors import InputError
from palme_encoders.images import read_image
from palme_envs.language_table.aims import Aim
from palme_envs.language_table.board import KINDS
from palme_envs.language_table.skills import EFFECTOR_INPUTS, action_for, hold_still
from palme_envs.language_table.steering import Situation
from palme_envs.language_table.upstream import instruction_text
from palme_policies.interfaces import Observation, declared
from palme_policies.push.network import PushNetwork, load_network
from palme_policies.push.reader import Reading, read_tokens

_MEMORY = 25  # steps for which a hidden block is taken to be where it was last seen
_IN_SIGHT = 0.5


class PushPolicy:
    """It gets no block's pose and parses no text by rule. A new instruction starts a new command."""

    inputs: tuple[str, ...] = ("rgb", *EFFECTOR_INPUTS)

    def __init__(self, network: PushNetwork, tokenizer: Tokenizer) -> None:
        self._network, self._tokenizer = network, tokenizer
        self._detect, self._read, self._control = map(
            compiled, (network.detector, network.reader, network.controller)
        )
        self.reset()

    @classmethod
    def load(cls, name: str | Path = "push") -> PushPolicy:
        """The bundled policy, or a folder that `palme train push` wrote."""
        _, tokenizer, network = load_network(name)
        return cls(network, tokenizer)

    def hash(self) -> str:
        return storage.weights_hash(self._tokenizer, storage.variables(self._network))

    def reset(self) -> None:
        self.arrived = False
        self._text: str | None = None
        self._centres, self._unseen_for = np.zeros((KINDS, 2)), np.full(KINDS, np.inf)

    def act(self, observation: Observation) -> np.ndarray:
        """Once the block has arrived, the action is zero."""
        sensed = declared(observation, self)
        for key in EFFECTOR_INPUTS:
            if np.shape(sensed[key]) != (2,) or not np.isfinite(sensed[key]).all():
                raise InputError(f"{key} is two finite numbers, x and y, not {sensed[key]}.")
        self._look(self._frame(sensed))
        present = self._unseen_for <= _MEMORY
        aim = self._aim_for(instruction_text(observation.get("instruction", "")), present)
        start = self._starts.get(aim.block, self._centres[aim.block])
        situation = Situation.of(aim, self._centres, present, start, sensed["effector_translation"])
        x, y, arrived = np.asarray(self._control(situation))[0].tolist()
        # A guess at a hidden block is no ground for stopping: moving brings it into sight.
        self.arrived = arrived > 0 and bool(present[aim.block])
        return hold_still() if self.arrived else action_for(complex(x, y), sensed)

    def _frame(self, sensed: Observation) -> np.ndarray:
        config = self._network.detector.config
        if not config.fits(sensed["rgb"]):
            width, height = config.image_size
            raise InputError(
                f"The policy needs the camera's whole frame: {width} × {height}, or in that proportion."
            )
        return read_image(sensed["rgb"], config.image_size)

    def _look(self, frame: np.ndarray) -> None:
        found = np.asarray(self._detect(frame[None]))[0]
        self._unseen_for = np.where(found[:, 0] > _IN_SIGHT, 0, self._unseen_for + 1)
        remembered = (self._unseen_for > 0) & (self._unseen_for <= _MEMORY)
        self._centres = np.where(remembered[:, None], self._centres, found[:, 1:])

    def _aim_for(self, text: str, present: np.ndarray) -> Aim:
        """Reads the command beside each block as it was first seen, so again when another appears."""
        if text != self._text:
            self._tokens = read_tokens(text, self._tokenizer)
            self._starts: dict[int, np.ndarray] = {}
        new = [block for block in np.flatnonzero(present).tolist() if block not in self._starts]
        if new or text != self._text:
            self._text = text
            self._starts |= {block: self._centres[block] for block in new}
            seen = np.array([block in self._starts for block in range(KINDS)])
            centres = np.array(
                [self._starts.get(block, centre) for block, centre in enumerate(self._centres)]
            )
            self._aim = Reading.aim(self._read(self._tokens[None], seen[None], centres[None]))
        return self._aim


class BlindPushPolicy(PushPolicy):
    """The no-image baseline: it sees black."""

    inputs = EFFECTOR_INPUTS

    def _frame(self, sensed: Observation) -> np.ndarray:
        return np.zeros((*self._network.detector.config.image_size[::-1], 3), np.uint8)
