"""The transformer block of every decoder and ViT."""

import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int
from pydantic import PositiveFloat, PositiveInt

from palme_encoders.attention import Geometry, attend
from palme_encoders.layers import Dense, LayerNorm
from palme_encoders.settings import Settings


class Style(Settings):
    """A published block: attention and then an MLP, each behind a norm of its own."""

    hidden: PositiveInt
    key_heads: PositiveInt
    activation: Literal["swiglu", "gelu", "gelu-tanh"]
    norm: Literal["layer", "rms"]
    epsilon: PositiveFloat
    biases: bool = False
    layer_scale: bool = False


def make_norm(width: int, style: Style | None) -> LayerNorm:
    return LayerNorm(width, style.epsilon, style.norm == "layer", style.biases) if style else LayerNorm(width)


class KeysValues(NamedTuple):
    keys: Float[Array, "batch*key_heads head_size slots"]  # in the other order, each pass copies them
    values: Float[Array, "batch*key_heads slots head_size"]


class Block(nnx.Module):
    """With no style it is PaLM's: `MLP(LN(x)) + Attention(LN(x))`, with SwiGLU and multi-query attention."""

    def __init__(
        self, width: int, heads: int, head_size: int, rngs: nnx.Rngs, style: Style | None = None
    ) -> None:
        self.heads, self.head_size, self.style, self.remat = heads, head_size, style, False
        self.hidden, self.key_heads = (style.hidden, style.key_heads) if style else (4 * width, 1)
        dense = functools.partial(Dense, rngs=rngs, bias=bool(style and style.biases))
        # Columns: gate and MLP value; queries, keys and values.
        mlp = self.hidden * (1 if style and style.activation != "swiglu" else 2)
        attention = (heads + 2 * self.key_heads) * head_size
        self.norm, self.input = make_norm(width, style), dense(width, attention if style else mlp + attention)
        if style:
            self.mlp_norm, self.mlp_input = make_norm(width, style), dense(width, mlp)
        if style and style.layer_scale:
            self.attention_scale, self.mlp_scale = nnx.Param(jnp.ones(width)), nnx.Param(jnp.ones(width))
        self.mlp_output = dense(self.hidden, width)
        self.attention_output = dense(heads * head_size, width)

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
        return (jax.checkpoint(self._run) if self.remat else self._run)(x, geometry, cache, slots, bias)

    def _run(
        self,
        x: Array,
        geometry: Geometry | None,
        cache: KeysValues | None,
        slots: Array | None,
        bias: Array | None,
    ) -> tuple[Array, KeysValues]:
        batch, tokens, width = x.shape
        rows, style = x.reshape(-1, width), self.style
        sizes = [self.hidden] * (0 if style else 2) + [
            n * self.head_size for n in (self.heads, self.key_heads)
        ]
        *mlp, queries, keys, values = self.input.split(self.norm(rows), np.cumsum(sizes).tolist())
        queries, keys, values = (self._by_key(part, batch) for part in (queries, keys, values))
        if geometry is not None:
            queries, keys = geometry.queries.apply(queries), geometry.keys.apply(keys)
        if cache is not None and slots is not None:
            row, slot = jnp.arange(len(keys))[:, None], slots.repeat(self.key_heads, 0)
            keys = cache.keys.at[row, :, slot].set(keys, mode="drop").mT
            values = cache.values.at[row, slot].set(values, mode="drop")
        # A cache is float32, because XLA on CPUs would convert all of a bfloat16 one to write a token.
        dtype = self.input.compute_dtype if cache is None else "float32"
        attended = attend(queries, keys, values, geometry.bias if geometry else bias, dtype)
        attended = attended.reshape(batch, self.key_heads, tokens, -1).swapaxes(1, 2)
        change = self.attention_output(attended.reshape(len(rows), -1))
        if style:
            change *= self.attention_scale[...] if style.layer_scale else 1
            mlp = self.mlp_input.split(
                self.mlp_norm(rows + change), [self.hidden] * (style.activation == "swiglu")
            )
        active = (
            jax.nn.gelu(mlp[0], style.activation == "gelu-tanh")
            if style and len(mlp) == 1
            else jax.nn.silu(mlp[0]) * mlp[1]
        )
        change += self.mlp_output(active) * (self.mlp_scale[...] if style and style.layer_scale else 1)
        return change.reshape(x.shape), KeysValues(keys.mT, values)

    def _by_key(self, rows: Float[Array, "batch*tokens columns"], batch: int) -> Array:
        by_token = rows.reshape(batch, -1, self.key_heads, rows.shape[1] // self.key_heads)
        return by_token.swapaxes(1, 2).reshape(batch * self.key_heads, -1, self.head_size)
