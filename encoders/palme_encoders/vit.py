"""A vision transformer with a convolutional stem or plain patches."""

import itertools
from pathlib import Path
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8
from PIL import Image
from pydantic import NonNegativeInt, PositiveInt, model_validator

from palme_encoders.encoder import Encoded, Encoder
from palme_encoders.images import read_image
from palme_encoders.layers import Dense, LayerNorm
from palme_encoders.settings import Settings
from palme_encoders.transformer import Block


class ViTConfig(Settings):
    type: Literal["vit"] = "vit"
    image_size: tuple[PositiveInt, PositiveInt] = (96, 64)  # width, height
    patch_size: PositiveInt = 16  # pixels a token
    stem: tuple[PositiveInt, ...] = ()  # channels before each halving convolution; none means plain patches
    width: PositiveInt = 128
    layers: NonNegativeInt = 1
    heads: PositiveInt = 4

    @model_validator(mode="after")
    def _sizes_divide(self) -> Self:
        if any(side % self.patch_size for side in self.image_size) or self.patch_size % 2 ** len(self.stem):
            raise ValueError("patch_size must divide image_size, and halve once for each stage of the stem")
        return self

    def build(self, output_width: int, rngs: nnx.Rngs) -> "ViT":
        return ViT(self, output_width, rngs)


def _patches(x: Float[Array, "n height width channels"], size: int) -> Array:
    n, height, width, _ = x.shape
    x = x.reshape(n, height // size, size, width // size, -1).swapaxes(2, 3)
    return x.reshape(n, height // size, width // size, -1)


def _windows(x: Float[Array, "n height width channels"]) -> Array:
    """3 × 3 neighbourhoods at stride 2. A product over these trains faster on CPUs than XLA's convolution."""
    n, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))).reshape(n, height // 2 + 1, 2, width // 2 + 1, 2, channels)
    taps = ((slice(-1), 0), (slice(-1), 1), (slice(1, None), 0))
    return jnp.concatenate([x[:, *row, *column] for row in taps for column in taps], -1)


class ViT(Encoder):
    def __init__(self, config: ViTConfig, output_width: int, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tokens = config.image_size[0] * config.image_size[1] // config.patch_size**2
        channels = (*config.stem, config.width)
        self.first_patch = config.patch_size >> len(config.stem)
        self.patch = Dense(3 * self.first_patch**2, channels[0], rngs)
        self.patch_bias = nnx.Param(jax.random.normal(rngs.params(), channels[:1]) * 0.5)
        self.stem = nnx.List([Dense(9 * a, b, rngs) for a, b in itertools.pairwise(channels)])
        self.positions = nnx.Param(jax.random.normal(rngs.params(), (self.tokens, config.width)) * 0.1)
        head_size = config.width // config.heads
        self.blocks = nnx.List([Block(config.width, config.heads, head_size, rngs) for _ in range(config.layers)])
        self.norm = LayerNorm(config.width)
        self.projector = Dense(config.width, output_width, rngs)
        self.projector_bias = nnx.Param(jnp.zeros(output_width))

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, np.ndarray | jax.Array | Image.Image | Path)

    def prepare(self, observation: Any) -> np.ndarray:
        return read_image(observation, self.config.image_size)

    def __call__(self, prepared: UInt8[Array, "n height width 3"]) -> Encoded:
        x = self.patch(_patches(prepared, self.first_patch) / 64 - 2) + self.patch_bias[...]
        for convolution in self.stem:
            x = convolution(_windows(jax.nn.relu(x)))
        x = x.reshape(len(x), self.tokens, -1) + self.positions[...]
        for block in self.blocks:
            x += block(x)[0]
        return Encoded(self.projector(self.norm(x)) + self.projector_bias[...], jnp.ones(x.shape[:2], bool))
