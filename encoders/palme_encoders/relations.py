"""Rounds in which each object's vector takes in the other objects, and where they are from it."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from palme_encoders.layers import Dense, LayerNorm

# Lengths are in object sizes.
_DISTANCES = np.array([0.85, 0.95, 1.05, 1.2, 1.4, 1.7, 2.1, 2.7, 3.5, 4.5, 6, 8], np.float32)


def offsets_between(points: Float[Array, "n objects axes"]) -> Float[Array, "n objects objects axes"]:
    return points[:, None] - points[:, :, None]


def nearness(offsets: Float[Array, "*pairs axes"]) -> Float[Array, "*pairs features"]:
    distances = jnp.linalg.norm(offsets, axis=-1, keepdims=True)
    return jnp.concatenate([offsets / 2, jnp.tanh(offsets), jnp.tanh(8 * (1 - distances / _DISTANCES))], -1)


def nearness_size(axes: int) -> int:
    return 2 * axes + len(_DISTANCES)


class Round(nnx.Module):
    """Each object gathers what it makes of every other."""

    def __init__(self, pair_features: int, width: int, rngs: nnx.Rngs, counts: bool = True) -> None:
        """Without `counts` it keeps only the strongest of each message, which more objects do not dilute."""
        self.norm, self.counts = LayerNorm(width), counts
        self.own, self.other, self.pair = (Dense(size, width, rngs) for size in (width, width, pair_features))
        self.mix, self.output = Dense((2 + counts) * width, 2 * width, rngs), Dense(2 * width, width, rngs)

    def __call__(self, x: Array, pairs: Array, seen: Bool[Array, "n #objects objects"]) -> Array:
        normed = self.norm(x)
        messages = jax.nn.relu(self.own(normed)[:, :, None] + self.other(normed)[:, None] + self.pair(pairs))
        messages *= (seen & ~np.eye(x.shape[1], dtype=bool))[..., None]
        sums = [0.25 * messages.sum(2)] if self.counts else []
        return x + self.output(jax.nn.gelu(self.mix(jnp.concatenate([normed, *sums, messages.max(2)], -1))))


class Relations(nnx.Module):
    """A round or two over finished tokens, for any encoder that knows where its objects are."""

    def __init__(self, axes: int, width: int, rngs: nnx.Rngs, reach: float | None = None) -> None:
        """With a `reach`, an object sees only those so near, and a second round passes on what they saw."""
        self.round, self.reach = Round(nearness_size(axes) + axes, width, rngs, counts=False), reach
        self.relay = Round(nearness_size(axes) + axes, width, rngs, counts=False) if reach else None

    def __call__(
        self,
        tokens: Float[Array, "n tokens width"],
        points: Float[Array, "n objects axes"],
        valid: Bool[Array, "n tokens"],
    ) -> Float[Array, "n tokens width"]:
        """Each object has an equal run of the tokens."""
        objects, present = (x.reshape(*points.shape[:2], -1) for x in (tokens, valid))
        offsets = offsets_between(jax.lax.stop_gradient(points))
        in_line = 4 * jnp.exp(-2 * offsets**2) - 2
        pairs = jnp.concatenate([nearness(offsets.clip(-4, 4)), in_line], -1)
        seen = present.any(-1)[:, None] & (jnp.linalg.norm(offsets, axis=-1) < (self.reach or np.inf))
        objects = self.round(objects, pairs, seen)
        return (objects if self.relay is None else self.relay(objects, pairs, seen)).reshape(tokens.shape)
