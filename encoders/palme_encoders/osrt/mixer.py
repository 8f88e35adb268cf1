"""The Slot Mixer: weighs the slots for each ray, mixes them, and renders the mix once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from palme_encoders.layers import Dense, waves
from palme_encoders.osrt.rays import Rays
from palme_encoders.osrt.slots import Slots

_NEAREST = 3  # slots that a ray considers
_OFFSET_WAVES = np.array([1.5, 3.0, 6.0])
_REACH = 0.55  # object sizes from a ray at which an untrained slot is half opaque


class Rendered(NamedTuple):
    colours: Float[Array, "n rays 3"]  # from 0 to 1
    weights: Float[Array, "n rays slots+1"]  # the last is the background's


class SlotMixer(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.slot, self.ray = Dense(width, width, rngs), Dense(6 + 6 * len(_OFFSET_WAVES), width, rngs)
        self.allocation = nnx.List([Dense(width, width, rngs) for _ in range(2)])
        self.opacity, self.gain = Dense(width, 1, rngs), Dense(width, width, rngs)
        self.hidden, self.colour = Dense(width, width, rngs), Dense(width, 3, rngs)

    def __call__(self, slots: Slots, background: Float[Array, "n 3"], rays: Rays) -> Rendered:
        """Origins are in object sizes, as the slots' positions are."""
        directions = rays.directions[:, :, None]

        def passing(positions: Array) -> tuple[Array, Array]:
            ahead = positions - rays.origins[:, :, None]
            depths = (ahead * directions).sum(-1)
            return depths, depths[..., None] * directions - ahead

        gaps = (passing(slots.positions[:, None])[1] ** 2).sum(-1)
        _, nearest = jax.lax.top_k(
            jnp.where(slots.filled[:, None], -gaps, -jnp.inf), min(_NEAREST, gaps.shape[-1])
        )
        choice = jax.nn.one_hot(nearest, gaps.shape[-1]) * slots.filled[:, None, None]

        def chosen(values: Array) -> Array:
            return (jax.lax.collapse(choice, 1, 3) @ values).reshape(*nearest.shape, -1)

        depths, offsets = passing(chosen(slots.positions))
        near = offsets.clip(-1.5, 1.5)
        encoding = [2 * near, 2 * jnp.broadcast_to(directions, near.shape), waves(near, _OFFSET_WAVES)]
        x = self.ray(jnp.concatenate(encoding, -1)) * chosen(1 + 0.3 * self.gain(slots.features))
        x += chosen(self.slot(slots.features))
        for layer in self.allocation:
            x += layer(jax.nn.relu(x))
        x = jax.nn.relu(x)
        distances = jnp.sqrt((offsets**2).sum(-1) + 1e-4)
        opacity = jax.nn.sigmoid(self.opacity(x)[..., 0] + 8 * (_REACH - distances)) * choice.sum(-1)
        in_front = depths[..., None, :] < depths[..., None]
        weights = opacity * (1 - in_front * opacity[..., None, :]).prod(-1)
        rest = (1 - opacity).prod(-1, keepdims=True)

        mixed = (weights[..., None] * x).sum(2) / (1.001 - rest)
        # The background joins after rendering. In the mix, a slot could show in full with little weight.
        colours = 0.5 + 0.2 * self.colour(jax.nn.gelu(self.hidden(mixed)))
        colours += rest * (background[:, None] - colours)
        return Rendered(colours, jnp.concatenate([(weights[..., None] * choice).sum(2), rest], -1))
