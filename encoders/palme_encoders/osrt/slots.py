"""Slot Attention (Locatello et al. 2020), with a position for each slot.

Slots start where the tokens' votes are densest, not at random, and those left over stay empty. So a scene
with few objects is not cut into as many pieces as there are slots.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from palme_encoders.layers import Dense, LayerNorm
from palme_encoders.osrt.scene import Tokens, squared_distances

_ITERATIONS = 3
# Lengths are in object sizes.
_PEAK_WIDTH, _CLAIMED, _SPREAD = 0.25, 0.55, 0.3
_SMALLEST_SHARE = 0.16  # of the largest slot's votes, below which a slot stays empty
_NO_SLOT = -5.0  # the score of belonging to none, which takes stray votes


class Slots(NamedTuple):
    features: Float[Array, "n slots width"]
    positions: Float[Array, "n slots 3"]  # in object sizes
    filled: Bool[Array, "n slots"]
    attention: Float[Array, "n slots tokens"]  # a token's shares add up to at most 1


def _seeds(votes: Float[Array, "tokens 3"], count: int) -> tuple[Array, Array]:
    """Each slot's first weights over the tokens, and whether it is filled."""
    near = jnp.exp(-squared_distances(votes, votes) / (2 * _PEAK_WIDTH**2))

    def take(free: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        weights = near[((near @ free) * free).argmax()] * free + 1e-9
        weights /= weights.sum()
        claimed = free * (((votes - weights @ votes) ** 2).sum(-1) < _CLAIMED**2)
        return free - claimed, (weights, claimed.sum())

    _, (weights, sizes) = jax.lax.scan(take, jnp.ones(len(votes)), length=count)
    return weights, sizes > _SMALLEST_SHARE * sizes.max()


class SlotAttention(nnx.Module):
    def __init__(self, width: int, slots: int, rngs: nnx.Rngs) -> None:
        self.count, self.norm = slots, LayerNorm(width)
        self.query, self.key, self.value = (Dense(width, width, rngs) for _ in range(3))
        self.gates, self.candidate = Dense(2 * width, 2 * width, rngs), Dense(2 * width, width, rngs)
        self.hidden, self.output = Dense(width, 2 * width, rngs), Dense(2 * width, width, rngs)

    def __call__(self, tokens: Tokens) -> Slots:
        weights, filled = jax.vmap(lambda votes: _seeds(votes, self.count))(
            jax.lax.stop_gradient(tokens.votes)
        )
        keys, values = self.key(tokens.features), self.value(tokens.features)
        slots, positions = weights @ values, weights @ tokens.votes
        for _ in range(_ITERATIONS):
            scores = self.query(self.norm(slots)) @ keys.mT * keys.shape[-1] ** -0.5
            scores -= squared_distances(positions, tokens.votes) / (2 * _SPREAD**2)
            scores = jnp.where(filled[..., None], scores, -1e9)
            # The softmax runs over the slots, so that they compete for each token.
            attention = jax.nn.softmax(jnp.pad(scores, ((0, 0), (0, 1), (0, 0)), constant_values=_NO_SLOT), 1)
            attention = attention[:, :-1]
            shares = attention + 1e-3 * weights
            shares /= shares.sum(-1, keepdims=True)
            slots, positions = self._updated(slots, shares @ values), shares @ tokens.votes
        return Slots(self.norm(slots), positions, filled, attention)

    def _updated(self, slots: Array, update: Array) -> Array:
        """A gated recurrent unit, then an MLP."""
        reset, keep = jnp.split(jax.nn.sigmoid(self.gates(jnp.concatenate([slots, update], -1))), 2, -1)
        slots = keep * slots + (1 - keep) * jnp.tanh(
            self.candidate(jnp.concatenate([reset * slots, update], -1))
        )
        return slots + self.output(jax.nn.relu(self.hidden(self.norm(slots))))
