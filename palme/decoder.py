"""The decoder: PaLM, or with a few settings the Llama family."""

from typing import Literal, Self

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from palme_encoders.attention import ROPE_BASE, Geometry
from palme_encoders.layers import matmul
from palme_encoders.settings import Settings
from palme_encoders.transformer import Block, Style, make_norm


class Llama(Style):
    activation: Literal["swiglu"] = "swiglu"
    norm: Literal["rms"] = "rms"
    rope_base: PositiveFloat = ROPE_BASE
    tied: bool = True  # the word embeddings give the logits too


class DecoderConfig(Settings):
    layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    head_size: int = Field(gt=0, multiple_of=2)
    vocabulary: PositiveInt
    context: PositiveInt
    dropout: float = Field(default=0.0, ge=0, lt=1)
    llama: Llama | None = None

    @property
    def key_heads(self) -> int:
        return self.llama.key_heads if self.llama else 1

    @model_validator(mode="after")
    def _heads_share_keys_evenly(self) -> Self:
        if self.heads % self.key_heads:
            raise ValueError("key_heads must divide heads")
        return self

    def geometry(self, positions: Int[Array, "batch tokens"], visible: Array) -> Geometry:
        base = self.llama.rope_base if self.llama else ROPE_BASE
        return Geometry.of(positions, visible, self.heads, self.head_size, self.key_heads, base)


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


class Decoder(nnx.Module):
    def __init__(self, config: DecoderConfig, rngs: nnx.Rngs) -> None:
        self.config, llama = config, config.llama

        def table() -> nnx.Param:
            words = jax.random.normal(rngs.params(), (config.vocabulary, config.width))
            return nnx.Param(words * config.width**-0.5 if llama else words)  # PaLM scales its logits instead

        self.embedding = table()
        self.blocks = nnx.List(
            [Block(config.width, config.heads, config.head_size, rngs, llama) for _ in range(config.layers)]
        )
        self.norm = make_norm(config.width, llama)
        self.unembedding = table() if llama and not llama.tied else None
        self.compute_dtype = "float32"

    def words(self, tokens: Int[Array, "*batch"]) -> Float[Array, "*batch width"]:
        return self.embedding[...][tokens].astype(jnp.float32)

    def __call__(
        self,
        x: Float[Array, "batch tokens width"],
        visible: Bool[Array, "batch tokens tokens"],
        dropout_key: Array | None = None,
    ) -> Float[Array, "batch tokens width"]:
        """A token's position is the number of tokens that it can see before itself."""
        geometry = self.config.geometry(visible.sum(-1) - 1, visible)
        keep = 1 - self.config.dropout
        for index, block in enumerate(self.blocks):
            change, _ = block(x, geometry)
            if dropout_key is not None and keep < 1:
                change *= jax.random.bernoulli(jax.random.fold_in(dropout_key, index), keep, x.shape) / keep
            x += change
        return x

    def logits(
        self, x: Float[Array, "*batch width"], among: Int[Array, " tokens"] | None = None
    ) -> Float[Array, "*batch vocabulary"]:
        """For every token, or only for those `among`."""
        rows = self.norm(x).reshape(-1, self.config.width) * (
            1 if self.config.llama else self.config.width**-0.5
        )
        table = (self.embedding if self.unembedding is None else self.unembedding)[...]
        logits = matmul(rows, table if among is None else table[among], self.compute_dtype, True)
        return logits.reshape(*x.shape[:-1], -1)


def count_parameters(config: DecoderConfig) -> int:
    """As PaLM counts them, without norm scales. Nothing is allocated."""
    shapes = nnx.state(nnx.eval_shape(lambda: Decoder(config, nnx.Rngs(0))), nnx.Param)
    return sum(leaf.size for leaf in jax.tree.leaves(shapes) if leaf.ndim > 1)
