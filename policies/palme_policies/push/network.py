"""The weights of a pushing policy."""

from pathlib import Path
from typing import Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from pydantic import model_validator

from palme import Tokenizer, storage
from palme_encoders.detector import Detector, DetectorConfig
from palme_encoders.settings import Settings
from palme_envs.language_table import board
from palme_policies.push.controller import Controller, ControllerConfig
from palme_policies.push.reader import Reader, ReaderConfig

BUNDLED = Path(__file__).parent.parent / "bundled"


class PushConfig(Settings):
    detector: DetectorConfig
    reader: ReaderConfig
    controller: ControllerConfig = ControllerConfig()

    @model_validator(mode="after")
    def _sees_the_boards_blocks(self) -> Self:
        if self.detector.attributes != (len(board.COLOURS), len(board.SHAPES)):
            raise ValueError("the detector's attributes are [4, 4]: the blocks' colours and shapes")
        return self


def to_pixels(size: tuple[int, int]) -> np.ndarray:
    """The homography from a block's x and y to the pixel at its middle."""
    return board.CAMERA.matrix(size) @ [[1, 0, 0], [0, 1, 0], [0, 0, board.BLOCK_HEIGHT / 2], [0, 0, 1]]


class PushNetwork(nnx.Module):
    def __init__(self, config: PushConfig, rngs: nnx.Rngs) -> None:
        # A stream for each part, so that changing one leaves the others' first weights alone.
        streams = [nnx.Rngs(rngs.params()) for _ in range(3)]
        self.detector = Detector(config.detector, streams[0])
        self.detector.to_plane.set_value(
            jnp.asarray(np.linalg.inv(to_pixels(config.detector.image_size)), jnp.float32)
        )
        self.reader = Reader(config.reader, streams[1])
        self.controller = Controller(config.controller, streams[2])


def load_network(name: str | Path) -> tuple[PushConfig, Tokenizer, PushNetwork]:
    return storage.read(storage.find(name, BUNDLED, "policy"), PushConfig, PushNetwork)
