"""Multi-query and grouped attention with rotary positions.

Heads that share a key and a value are simply further rows of queries, and where there are several keys,
each is a further row of the batch. Arrays stay three-dimensional and the backward pass is written out, which
lets XLA vectorise every loop on CPUs.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from palme_encoders.layers import on_cpu, product, product_over_rows

ROPE_BASE = 10_000.0
_MOST_SCORES = 1 << 20  # of one key; with more, keys take turns, so that the scores stay in the CPU's cache


class Rotation(NamedTuple):
    cos: Float[Array, "batch rows head_size"]
    sin: Float[Array, "batch rows head_size"]

    def apply(self, x: Float[Array, "batch rows head_size"]) -> Float[Array, "batch rows head_size"]:
        size = x.shape[2]
        if on_cpu():  # (a, b) -> (-b, a) as a product, which is faster there than slicing and joining
            turn = np.eye(size, k=size // 2) - np.eye(size, k=-size // 2)
            turned = jnp.matmul(x, turn, precision="highest")
        else:
            turned = jnp.concatenate([-x[..., size // 2 :], x[..., : size // 2]], -1)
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
        key_heads: int = 1,
        rope_base: float = ROPE_BASE,
    ) -> "Geometry":
        positions, visible = positions.repeat(key_heads, 0), visible.repeat(key_heads, 0)
        heads //= key_heads
        angles = positions[..., None] * rope_base ** -np.arange(0, 1, 2 / head_size, dtype=np.float32)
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
    if on_cpu() and bias is None and queries.shape[1] * keys.shape[1] >= _MOST_SCORES:
        return jax.lax.map(
            lambda qkv: _attend_forward(qkv[0], qkv[1], qkv[2], None, dtype)[0], (queries, keys, values)
        )
    return _attend_forward(queries, keys, values, bias, dtype)[0]


def _scales(queries: Array, keys: Array) -> tuple[float, float]:
    """1/√size goes to the smaller of the two, so that decoding does not copy its cache."""
    scale = keys.shape[-1] ** -0.5
    return (scale, 1) if queries.shape[-2] < keys.shape[-2] else (1, scale)


def _attend_forward(
    queries: Array, keys: Array, values: Array, bias: Array | None, dtype: str
) -> tuple[Array, tuple[Array, ...]]:
    query_scale, key_scale = _scales(queries, keys)
    queries, keys, values = (x.astype(dtype) for x in (queries * query_scale, keys * key_scale, values))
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
    query_scale, key_scale = _scales(queries, keys)
    key_gradient = product_over_rows(scores, queries) * key_scale
    return product(scores, keys) * query_scale, key_gradient, product_over_rows(weights, gradient), None


attend.defvjp(_attend_forward, _attend_backward)
