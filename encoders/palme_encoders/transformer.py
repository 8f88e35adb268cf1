"""The transformer block of both the decoder and the ViT."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from palme_encoders.attention import Geometry, attend
from palme_encoders.layers import Dense, LayerNorm, matmul


class KeysValues(NamedTuple):
    keys: Float[Array, "batch slots head_size"]
    values: Float[Array, "batch slots head_size"]


class Block(nnx.Module):
    """`MLP(LN(x)) + Attention(LN(x))`, with SwiGLU and multi-query attention."""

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
        geometry: Geometry | None = None,
        cache: KeysValues | None = None,
        slots: Int[Array, "batch tokens"] | None = None,
        bias: Float[Array, "batch tokens*heads slots"] | None = None,
    ) -> tuple[Float[Array, "batch tokens width"], KeysValues]:
        """The change to `x`. With a cache, the tokens go to `slots` in it and attend over all of it.

        `bias` is added to the attention's scores where there is no geometry. It gets no gradient.
        """
        batch, tokens, width = x.shape
        gate, mlp_value, *attention = self._project(self.norm(x.reshape(-1, width)))
        queries, keys, values = (part.reshape(batch, -1, self.head_size) for part in attention)
        if geometry is not None:
            queries, keys = geometry.queries.apply(queries), geometry.keys.apply(keys)
        if cache is not None:
            place = jnp.arange(batch)[:, None], slots
            keys = cache.keys.at[place].set(keys, mode="drop")
            values = cache.values.at[place].set(values, mode="drop")
        attended = attend(
            queries, keys, values, geometry.bias if geometry else bias, self.input.compute_dtype
        )
        change = self.mlp_output(jax.nn.silu(gate) * mlp_value)
        change += self.attention_output(attended.reshape(batch * tokens, -1))
        return change.reshape(x.shape), KeysValues(keys, values)

    def _project(self, rows: Float[Array, "rows width"]) -> list[Array]:
        edges = np.cumsum([self.hidden, self.hidden, self.heads * self.head_size, self.head_size])
        if len(rows) <= rows.shape[1]:
            return jnp.split(self.input(rows), edges, 1)
        # With many rows, splitting the kernel copies less than splitting the result.
        return [
            matmul(rows, part, self.input.compute_dtype)
            for part in jnp.split(self.input.kernel[...], edges, 1)
        ]
