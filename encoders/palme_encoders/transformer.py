"""The transformer block of both the decoder and the ViT."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from palme_encoders.layers import Dense, LayerNorm, matmul

_ROPE_BASE = 10_000.0


class KeysValues(NamedTuple):
    keys: Float[Array, "batch slots head_size"]
    values: Float[Array, "batch slots head_size"]


class Rotation(NamedTuple):
    """Rotary position embedding, worked out once for all layers."""

    cos: Float[Array, "batch tokens 1 half"]
    sin: Float[Array, "batch tokens 1 half"]

    @classmethod
    def at(cls, positions: Int[Array, "batch tokens"], head_size: int) -> "Rotation":
        angles = positions[..., None, None] * _ROPE_BASE ** -np.arange(0, 1, 2 / head_size, dtype=np.float32)
        # Unless held back, XLA fuses these into every head of every layer.
        return cls(*jax.lax.optimization_barrier((jnp.cos(angles), jnp.sin(angles))))

    def apply(self, x: Float[Array, "batch tokens heads head_size"]) -> Array:
        first, second = jnp.split(x, 2, -1)
        return jnp.concatenate([first * self.cos - second * self.sin, second * self.cos + first * self.sin], -1)


class Block(nnx.Module):
    """`x + MLP(LN(x)) + Attention(LN(x))` with SwiGLU and multi-query attention."""

    def __init__(self, width: int, heads: int, head_size: int, rngs: nnx.Rngs) -> None:
        self.heads, self.head_size, self.hidden = heads, head_size, 4 * width
        self.norm = LayerNorm(width)
        # Columns: gate, MLP value, queries, key, value.
        self.input = Dense(width, 2 * self.hidden + (heads + 2) * head_size, rngs)
        self.mlp_output = Dense(self.hidden, width, rngs)
        self.attention_output = Dense(heads * head_size, width, rngs)

    def __call__(
        self,
        x: Float[Array, "batch tokens width"],
        visible: Bool[Array, "batch tokens slots"] | None = None,
        rotation: Rotation | None = None,
        cache: KeysValues | None = None,
        slots: Int[Array, "batch tokens"] | None = None,
    ) -> tuple[Float[Array, "batch tokens width"], KeysValues]:
        """The change to `x`. With a cache, the tokens go to `slots` in it and attend over all of it."""
        batch, tokens, _ = x.shape
        dtype = self.input.compute_dtype
        edges = np.cumsum([self.hidden, self.hidden, self.heads * self.head_size, self.head_size])
        gate, mlp_value, queries, keys, values = jnp.split(self.input(self.norm(x)), edges, -1)
        queries = queries.reshape(batch, tokens, self.heads, self.head_size) * self.head_size**-0.5
        if rotation is not None:
            queries, keys = rotation.apply(queries), rotation.apply(keys[:, :, None])[:, :, 0]
        if cache is not None:
            place = jnp.arange(batch)[:, None], slots
            keys = cache.keys.at[place].set(keys, mode="drop")
            values = cache.values.at[place].set(values, mode="drop")
        scores = matmul(queries.reshape(batch, -1, self.head_size), keys, dtype, True)
        if visible is not None:
            scores = jnp.where(visible[:, :, None], scores.reshape(batch, tokens, self.heads, -1), -1e30)
        weights = jax.nn.softmax(scores).reshape(batch, tokens * self.heads, -1)
        attended = matmul(weights, values, dtype).reshape(batch, tokens, -1)
        change = self.mlp_output(jax.nn.silu(gate) * mlp_value) + self.attention_output(attended)
        return change, KeysValues(keys, values)
