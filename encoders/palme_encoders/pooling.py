"""Pooling: a few tokens, each a learned soft choice among a fine grid of positions."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from palme_encoders.layers import Dense, LayerNorm

_HIDDEN = 64
_SCORE_CAP = 8.0


class TokenLearner(nnx.Module):
    """Version 1.1 of Ryoo et al. 2021: a norm, an MLP with a score for each token, a softmax over space."""

    def __init__(self, width: int, tokens: int, rngs: nnx.Rngs) -> None:
        self.norm = LayerNorm(width)
        self.hidden, self.scores = Dense(width, _HIDDEN, rngs), Dense(_HIDDEN, tokens, rngs)

    def __call__(
        self, features: Float[Array, "n grid width"], positions: Float[Array, "grid width"]
    ) -> Float[Array, "n tokens width"]:
        x = features + positions
        return jax.nn.softmax(self.scores(jax.nn.gelu(self.hidden(self.norm(x)))), 1).mT @ x


class AttentionPool(nnx.Module):
    """It differs from TokenLearner in three ways, each of which keeps a token from getting stuck.

    Scores are not normalised, so a blank background stays weak. They do not see the position. And they are
    capped, so a choice never becomes too sharp to change.
    """

    def __init__(self, width: int, tokens: int, rngs: nnx.Rngs) -> None:
        self.keys = Dense(width, _HIDDEN, rngs)
        self.queries = Dense(_HIDDEN, tokens, rngs)
        self.identities = nnx.Param(jax.random.normal(rngs.params(), (tokens, width)) * 0.3)

    def __call__(
        self, features: Float[Array, "n grid width"], positions: Float[Array, "grid width"]
    ) -> Float[Array, "n tokens width"]:
        features = jax.nn.relu(features)
        scores = _SCORE_CAP * jnp.tanh(self.queries(self.keys(features)) / _SCORE_CAP)
        return jax.nn.softmax(scores, 1).mT @ (features + positions) + self.identities[...]
