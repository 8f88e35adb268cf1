"""A ViT with published weights, and a projector from its features into the decoder."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8
from pydantic import PositiveInt, model_validator

from palme_encoders.compiled import compiled
from palme_encoders.encoder import Encoded, Encoder, EncoderConfig, Special
from palme_encoders.images import IMAGE_TYPES
from palme_encoders.layers import Dense
from palme_encoders.settings import Settings
from palme_encoders.tiles import Preprocessing, Tile
from palme_encoders.transformer import Block, Style, make_norm

_AROUND, _WHOLE = Special("<fake_token_around_image>"), Special("<global-img>")


class Base(Settings):
    """Where published weights come from."""

    name: str  # a Hugging Face id or a folder
    revision: str  # a commit, or a hash of the folder's files


class TowerConfig(EncoderConfig):
    type: Literal["tower"] = "tower"
    base: Base
    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    patch_size: PositiveInt
    style: Style
    class_token: bool
    preprocessing: Preprocessing
    merge: PositiveInt = 1  # each square of this many patches a side becomes one token
    aligned: bool = False  # the base's decoder reads it: through the base's projector, between its marks
    tiled: bool = False

    @property
    def grid(self) -> int:
        return self.preprocessing.side // self.patch_size

    @model_validator(mode="after")
    def _merge_divides(self) -> Self:
        if self.grid % self.merge:
            raise ValueError(f"merge must divide this tower's {self.grid} patches a side")
        return self

    def build(self, output_width: int, rngs: nnx.Rngs) -> Tower:
        return Tower(self, output_width, rngs)


def _squares(x: Array, size: int) -> Array:
    """[n, rows, columns, channels] as [n, squares, size × size × channels]."""
    count, rows, columns, _ = x.shape
    x = x.reshape(count, rows // size, size, columns // size, -1).swapaxes(2, 3)
    return x.reshape(count, rows * columns // size**2, -1)


def _through(block: Block, x: Array) -> Array:
    return x + block(x)[0]


class Trunk(nnx.Module):
    def __init__(self, config: TowerConfig, rngs: nnx.Rngs) -> None:
        self.config, width = config, config.width
        self.patches = Dense(3 * config.patch_size**2, width, rngs, bias=True)
        self.positions = nnx.Param(jnp.zeros((config.class_token + config.grid**2, width)))
        if config.class_token:
            self.class_token = nnx.Param(jnp.zeros(width))
        self.blocks = nnx.List(
            [
                Block(width, config.heads, width // config.heads, rngs, config.style)
                for _ in range(config.layers)
            ]
        )
        self.norm = make_norm(width, config.style)

    def __call__(self, pixels: UInt8[Array, "n side side 3"]) -> Float[Array, "n patches width"]:
        x = self._embed(pixels)
        for block in self.blocks:
            x = _through(block, x)
        return self._finish(x)

    def staged(self) -> Callable[[np.ndarray], np.ndarray]:
        """The same for one square, a block at a time: all blocks then share one compilation."""
        blocks = [compiled(block, _through, consumes=True) for block in self.blocks]
        stages = [compiled(self, Trunk._embed), *blocks, compiled(self, Trunk._finish)]

        def features(pixels: np.ndarray) -> np.ndarray:
            x = pixels[None]
            for stage in stages:
                x = stage(x)
            return np.asarray(x)[0]

        return features

    def _embed(self, pixels: Array) -> Array:
        preprocessing = self.config.preprocessing
        x = (pixels / 255 - jnp.array(preprocessing.mean)) / jnp.array(preprocessing.deviation)
        x = self.patches(_squares(x, self.config.patch_size))
        if self.config.class_token:
            x = jnp.concatenate([jnp.tile(self.class_token[...], (len(x), 1, 1)), x], 1)
        return x + self.positions[...]

    def _finish(self, x: Array) -> Array:
        return self.norm(x).astype(self.patches.compute_dtype)


class Tower(Encoder):
    inputs = ("rgb",)

    def __init__(self, config: TowerConfig, output_width: int, rngs: nnx.Rngs) -> None:
        self.config, self.tokens = config, (config.grid // config.merge) ** 2
        self.trunk = Trunk(config, rngs)
        self.projector = Dense(config.width * config.merge**2, output_width, rngs)

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, (*IMAGE_TYPES, Tile))

    def observe(self, observation: Mapping[str, Any]) -> Tile:
        return Tile(observation["rgb"])

    def unfold(self, observation: Any) -> list[Any]:
        if not self.config.aligned:
            return [observation]
        if isinstance(observation, Tile) or not self.config.tiled:
            return [_AROUND, _WHOLE, observation, _AROUND]
        rows, whole = self.config.preprocessing.grid(observation)
        parts: list[Any] = []
        for number, row in enumerate(rows, 1):
            for column, tile in enumerate(row, 1):
                parts += [_AROUND, Special(f"<row_{number}_col_{column}>"), tile]
            parts.append("\n" if number < len(rows) else "\n\n")
        return [*parts, *self.unfold(Tile(whole))]

    def prepare(self, observation: Any) -> np.ndarray:
        return self.config.preprocessing.square(
            observation.image if isinstance(observation, Tile) else observation
        )

    def __call__(self, prepared: Array) -> Encoded:
        """`prepared` is pixels, or else the trunk's features for them."""
        features, grid = self.trunk(prepared) if prepared.dtype == jnp.uint8 else prepared, self.config.grid
        patches = features[:, -(grid**2) :].reshape(len(features), grid, grid, -1)
        tokens = self.projector(_squares(patches, self.config.merge))
        return Encoded(tokens, jnp.ones(tokens.shape[:2], bool))
