"""An MLP over state vectors: one token an object."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from pydantic import PositiveInt

from palme_encoders.encoder import Encoded, Encoder
from palme_encoders.errors import InputError
from palme_encoders.layers import Dense
from palme_encoders.settings import Settings

_LARGEST_NORMALISED = 10.0


@dataclass(frozen=True)
class State:
    """One vector, or one row an object. Rows of zeros are padding."""

    values: ArrayLike


class StateConfig(Settings):
    type: Literal["state"] = "state"
    features: PositiveInt
    objects: PositiveInt = 1
    hidden: PositiveInt = 256

    def build(self, output_width: int, rngs: nnx.Rngs) -> "StateEncoder":
        return StateEncoder(self, output_width, rngs)


class Statistic(nnx.Variable):
    """Saved with the weights, never trained."""


class StateEncoder(Encoder):
    def __init__(self, config: StateConfig, output_width: int, rngs: nnx.Rngs) -> None:
        self.config, self.tokens = config, config.objects
        self.mean, self.deviation = (
            Statistic(jnp.zeros(config.features)),
            Statistic(jnp.ones(config.features)),
        )
        self.input = Dense(config.features, config.hidden, rngs)
        self.bias = nnx.Param(jax.random.normal(rngs.params(), (config.hidden,)) * 0.5)
        self.projector = Dense(config.hidden, output_width, rngs)

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, State)

    def prepare(self, observation: Any) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(observation.values, np.float32))
        if rows.shape[1:] != (self.config.features,) or len(rows) > self.tokens:
            raise InputError(
                f"This model takes a state of up to {self.tokens} rows of {self.config.features} numbers, "
                f"not one of shape {rows.shape}."
            )
        if not np.isfinite(rows).all():
            raise InputError("A state holds NaN or infinity.")
        return np.pad(rows, ((0, self.tokens - len(rows)), (0, 0)))

    def fit(self, states: Iterable[State]) -> None:
        """Takes the normalisation from a sample of the training data."""
        rows = np.concatenate([self.prepare(state) for state in states])
        rows = rows[rows.any(-1)]
        deviation = rows.std(0, dtype=np.float64)
        self.mean[...] = jnp.asarray(rows.mean(0, dtype=np.float64), jnp.float32)
        self.deviation[...] = jnp.asarray(np.where(deviation > 1e-6, deviation, 1), jnp.float32)

    def __call__(self, prepared: Float[Array, "n objects features"]) -> Encoded:
        x = ((prepared - self.mean[...]) / self.deviation[...]).clip(
            -_LARGEST_NORMALISED, _LARGEST_NORMALISED
        )
        tokens = self.projector(jax.nn.gelu(self.input(x) + self.bias[...]))
        # A lone vector is never padding: zeros are then a real reading.
        return Encoded(tokens, prepared.any(-1) | (self.tokens == 1))
