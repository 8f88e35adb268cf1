"""Multi-query attention with rotary positions.

All heads share one key and one value, so a token's heads are simply further rows of queries. Arrays stay
three-dimensional and the backward pass is written out, which lets XLA vectorise every loop on CPUs.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from palme_encoders.layers import product, product_over_rows

_ROPE_BASE = 10_000.0


class Rotation(NamedTuple):
    cos: Float[Array, "batch rows head_size"]
    sin: Float[Array, "batch rows head_size"]

    def apply(self, x: Float[Array, "batch rows head_size"]) -> Float[Array, "batch rows head_size"]:
        size = x.shape[2]
        # (a, b) -> (-b, a) as a product, which is faster than slicing and joining.
        turned = jnp.matmul(x, np.eye(size, k=size // 2) - np.eye(size, k=-size // 2), precision="highest")
        return x * self.cos + turned * self.sin


class Geometry(NamedTuple):
    """Where tokens stand and what they see, worked out once for all layers."""

    bias: Float[Array, "batch tokens*heads slots"]
    queries: Rotation
    keys: Rotation

    @classmethod
    def of(
        cls,
        positions: Int[Array, "batch tokens"],
        visible: Bool[Array, "batch tokens slots"],
        heads: int,
        head_size: int,
    ) -> "Geometry":
        angles = positions[..., None] * _ROPE_BASE ** -np.arange(0, 1, 2 / head_size, dtype=np.float32)
        waves = jnp.cos(angles), jnp.sin(angles)

        def rotation(copies: int) -> Rotation:
            # Copied by a product, because XLA would redo a broadcast inside every layer's loops.
            copier = np.tile(np.eye(head_size // 2), 2 * copies)
            shape = len(positions), -1, head_size
            return Rotation(*(jnp.matmul(wave, copier, precision="highest").reshape(shape) for wave in waves))

        return cls(jnp.where(visible, 0.0, -1e30).repeat(heads, 1), rotation(heads), rotation(1))


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def attend(queries: Array, keys: Array, values: Array, bias: Array | None, dtype: str) -> Array:
    """softmax(queries · keys / √size + bias) · values, from `dtype` inputs into float32."""
    return _attend_forward(queries, keys, values, bias, dtype)[0]


def _attend_forward(
    queries: Array, keys: Array, values: Array, bias: Array | None, dtype: str
) -> tuple[Array, tuple[Array, ...]]:
    queries, keys, values = (x.astype(dtype) for x in (queries, keys * keys.shape[-1] ** -0.5, values))
    scores = product(queries, keys, transposed=True) + (0 if bias is None else bias)
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    weights = (weights * (1 / weights.sum(-1, keepdims=True))).astype(dtype)
    attended = product(weights, values)
    return attended, (queries, keys, values, weights, attended)


def _attend_backward(
    dtype: str, saved: tuple[Array, ...], gradient: Array
) -> tuple[Array, Array, Array, None]:
    queries, keys, values, weights, attended = saved
    gradient = gradient.astype(dtype)
    mean = (gradient * attended).sum(-1, keepdims=True)
    scores = (weights * (product(gradient, values, transposed=True) - mean)).astype(dtype)
    key_gradient = product_over_rows(scores, queries) * keys.shape[-1] ** -0.5
    return product(scores, keys), key_gradient, product_over_rows(weights, gradient), None


attend.defvjp(_attend_forward, _attend_backward)
