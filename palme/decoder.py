"""The PaLM decoder."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, PositiveInt

from palme_encoders.attention import Geometry
from palme_encoders.layers import LayerNorm, matmul
from palme_encoders.settings import Settings
from palme_encoders.transformer import Block, KeysValues


class DecoderConfig(Settings):
    layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    head_size: int = Field(gt=0, multiple_of=2)
    vocabulary: PositiveInt
    context: PositiveInt
    dropout: float = Field(default=0.0, ge=0, lt=1)


def _published(layers: int, width: int, heads: int) -> DecoderConfig:
    return DecoderConfig(
        layers=layers, width=width, heads=heads, head_size=256, vocabulary=256_000, context=2048
    )


PRESETS = {
    "tiny": DecoderConfig(layers=4, width=96, heads=4, head_size=48, vocabulary=1024, context=512),
    "small": DecoderConfig(layers=5, width=192, heads=4, head_size=48, vocabulary=1024, context=512),
    "base": DecoderConfig(layers=12, width=768, heads=12, head_size=64, vocabulary=32_000, context=2048),
    "1b": _published(16, 2048, 8),
    "8b": _published(32, 4096, 16),
    "62b": _published(64, 8192, 32),
    "540b": _published(118, 18_432, 48),
}


class Cache(NamedTuple):
    """Preallocated keys and values. A token's slot is its position, so each row fills at its own pace."""

    layers: list[KeysValues]
    lengths: Int[Array, " batch"]


class Decoder(nnx.Module):
    def __init__(self, config: DecoderConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.embedding = nnx.Param(jax.random.normal(rngs.params(), (config.vocabulary, config.width)))
        self.blocks = nnx.List(
            [Block(config.width, config.heads, config.head_size, rngs) for _ in range(config.layers)]
        )
        self.norm = LayerNorm(config.width)
        self.compute_dtype = "float32"

    def __call__(
        self,
        x: Float[Array, "batch tokens width"],
        visible: Bool[Array, "batch tokens tokens"],
        dropout_key: Array | None = None,
    ) -> Float[Array, "batch tokens width"]:
        """A token's position is the number of tokens that it can see before itself."""
        geometry = Geometry.of(visible.sum(-1) - 1, visible, self.config.heads, self.config.head_size)
        keep = 1 - self.config.dropout
        for index, block in enumerate(self.blocks):
            change, _ = block(x, geometry)
            if dropout_key is not None and keep < 1:
                change *= jax.random.bernoulli(jax.random.fold_in(dropout_key, index), keep, x.shape) / keep
            x += change
        return x

    def empty_cache(self, batch: int, slots: int) -> Cache:
        zeros = jnp.zeros((batch, slots, self.config.head_size))
        return Cache([KeysValues(zeros, zeros)] * self.config.layers, jnp.zeros(batch, jnp.int32))

    def extend(
        self, cache: Cache, x: Float[Array, "batch tokens width"], valid: Bool[Array, "batch tokens"]
    ) -> tuple[Float[Array, "batch tokens width"], Cache]:
        """Appends the valid tokens: a whole prompt, or one more token."""
        capacity = cache.layers[0].keys.shape[1]
        positions = cache.lengths[:, None] + valid.cumsum(-1) - 1
        visible = jnp.arange(capacity) <= positions[..., None]
        slots = jnp.where(valid, positions, capacity)  # past the end: not written
        geometry = Geometry.of(positions, visible, self.config.heads, self.config.head_size)
        layers = []
        for block, layer in zip(self.blocks, cache.layers, strict=True):
            change, layer = block(x, geometry, layer, slots)
            x += change
            layers.append(layer)
        return x, Cache(layers, positions[:, -1] + 1)

    def logits(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch vocabulary"]:
        rows = self.norm(x).reshape(-1, self.config.width) * self.config.width**-0.5
        return matmul(rows, self.embedding[...], self.compute_dtype, True).reshape(*x.shape[:-1], -1)


def count_parameters(config: DecoderConfig) -> int:
    """As PaLM counts them, without norm scales. Nothing is allocated."""
    shapes = nnx.state(nnx.eval_shape(lambda: Decoder(config, nnx.Rngs(0))), nnx.Param)
    return sum(leaf.size for leaf in jax.tree.leaves(shapes) if leaf.ndim > 1)
