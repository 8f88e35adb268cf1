"""A vision transformer over plain patches or a convolutional stem."""

import math
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from palme_encoders.convolution import Convolution, ConvolutionConfig
from palme_encoders.encoder import Encoded, Encoder, EncoderConfig
from palme_encoders.images import IMAGE_TYPES, read_image
from palme_encoders.layers import Dense, LayerNorm, on_cpu, waves
from palme_encoders.pooling import AttentionPool, TokenLearner
from palme_encoders.transformer import Block, Style

WAVES = np.pi * np.array([0.5, 1, 2, 4, 8])  # radians across half the image
_ALIKE = 0.25, 0.6  # distances from the background's colour between which a pixel fades in, in 64 levels
_IN_CACHE = 4  # images whose convolution windows fit a CPU's cache together


class _GridConfig(EncoderConfig):
    image_size: tuple[PositiveInt, PositiveInt] = (96, 64)  # width, height
    # Plain patches are one stage whose kernel equals its stride. The last stage sets the ViT's width.
    stem: tuple[ConvolutionConfig, ...] = Field(
        (ConvolutionConfig(channels=128, kernel=(8, 8), stride=8),), min_length=1
    )
    pooled_tokens: PositiveInt | None = None  # the stem's grid is pooled into this many
    layers: NonNegativeInt = 2
    heads: PositiveInt = 4
    style: Style | None = None  # of its blocks; by default PaLM's
    foreground: bool = False  # the background is blanked, not subtracted, so a colour is the same on any

    @property
    def stride(self) -> int:
        return math.prod(stage.stride for stage in self.stem)

    @model_validator(mode="after")
    def _sizes_divide(self) -> Self:
        if any(side % self.stride for side in self.image_size) or self.stem[-1].channels % self.heads:
            raise ValueError("the stem's total stride must divide image_size, and heads its last channels")
        return self


class ViTConfig(_GridConfig):
    type: Literal["vit"] = "vit"

    def build(self, output_width: int, rngs: nnx.Rngs) -> ViT:
        return ViT(self, AttentionPool, output_width, rngs)


class TokenLearnerConfig(_GridConfig):
    type: Literal["token-learner"] = "token-learner"
    pooled_tokens: PositiveInt = 16

    def build(self, output_width: int, rngs: nnx.Rngs) -> ViT:
        return ViT(self, TokenLearner, output_width, rngs)


def _position_features(rows: int, columns: int) -> Array:
    """Smooth in the position, so that what is learnt at one place carries over to its neighbours."""
    grid = np.stack(np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows)), -1)
    return 0.5 * waves(jnp.asarray(grid.reshape(-1, 2)), WAVES)


def _foreground(x: Float[Array, "n height width 3"]) -> Float[Array, "n height width 4"]:
    """Zero near the median colour, and elsewhere the pixel's own colour about mid-grey, and a one."""
    background = jnp.median(x[:, ::8, ::8], (1, 2), keepdims=True)
    distance, (near, far) = jnp.linalg.norm(x - background, axis=-1, keepdims=True), _ALIKE
    return jnp.clip((distance - near) / (far - near), 0, 1) * jnp.append(
        x - 1.75, jnp.ones_like(distance), -1
    )


class ViT(Encoder):
    inputs = ("rgb",)

    def __init__(
        self, config: _GridConfig, pool: type[AttentionPool | TokenLearner], output_width: int, rngs: nnx.Rngs
    ) -> None:
        self.config = config
        *inputs, width = 3 + config.foreground, *(stage.channels for stage in config.stem)
        self.tokens = config.pooled_tokens or math.prod(config.image_size) // config.stride**2
        self.stem = nnx.List([Convolution(*stage, rngs) for stage in zip(inputs, config.stem, strict=True)])
        self.positions = Dense(4 * len(WAVES), width, rngs)
        self.pool = pool(width, self.tokens, rngs) if config.pooled_tokens else None
        self.blocks = nnx.List(
            [
                Block(width, config.heads, width // config.heads, rngs, config.style)
                for _ in range(config.layers)
            ]
        )
        self.norm = LayerNorm(width)
        self.projector = Dense(width, output_width, rngs)
        self.projector_bias = nnx.Param(jnp.zeros(output_width))

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, IMAGE_TYPES)

    def prepare(self, observation: Any) -> np.ndarray:
        return read_image(observation, self.config.image_size)

    def _grid(self, prepared: UInt8[Array, "n height width 3"]) -> Array:
        x = prepared / 64
        # A plain background then drives nothing, and objects stand out.
        x = _foreground(x) if self.config.foreground else x - x.mean((1, 2), keepdims=True)
        for index, convolution in enumerate(self.stem):
            x = convolution(jax.nn.relu(x) if index else x)
        return x

    def __call__(self, prepared: UInt8[Array, "n height width 3"]) -> Encoded:
        if on_cpu() and len(prepared) > 2 * _IN_CACHE:
            x = jax.lax.map(lambda one: self._grid(one[None])[0], prepared, batch_size=_IN_CACHE)
        else:
            x = self._grid(prepared)
        x, positions = jax.lax.collapse(x, 1, 3), self.positions(_position_features(*x.shape[1:3]))
        x = x + positions if self.pool is None else self.pool(x, positions)
        for block in self.blocks:
            x += block(x)[0]
        return Encoded(self.projector(self.norm(x)) + self.projector_bias[...], jnp.ones(x.shape[:2], bool))
