"""An MLP over state vectors: one token an object."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, PositiveInt, model_validator

from palme_encoders.encoder import Encoded, Encoder, EncoderConfig, Statistic
from palme_encoders.errors import InputError
from palme_encoders.layers import Dense, waves
from palme_encoders.relations import Relations

_LARGEST_NORMALISED = 10.0


@dataclass(frozen=True)
class State:
    """One vector, or one row an object. Rows of zeros are padding."""

    values: ArrayLike


class StateConfig(EncoderConfig):
    type: Literal["state"] = "state"
    features: PositiveInt
    objects: PositiveInt = 1
    hidden: PositiveInt = 256
    frequencies: tuple[PositiveFloat, ...] = ()  # the MLP also reads each number's sine and cosine at these
    object_size: PositiveFloat | None = None  # with it, rows start with x, y, z, and objects see each other
    reach: PositiveFloat | None = None  # in object sizes: they then see only those so near, twice over
    referrals: bool = False

    @model_validator(mode="after")
    def _has_positions(self) -> Self:
        if self.object_size and self.features < 3:
            raise ValueError("object_size needs rows that start with x, y and z, so at least 3 features")
        if self.reach and not self.object_size:
            raise ValueError("reach is in object sizes, so it needs object_size")
        return self

    def build(self, output_width: int, rngs: nnx.Rngs) -> StateEncoder:
        return StateEncoder(self, output_width, rngs)


class StateEncoder(Encoder):
    inputs = ("state",)

    def __init__(self, config: StateConfig, output_width: int, rngs: nnx.Rngs) -> None:
        self.config, self.tokens, self.referrals = config, config.objects, config.referrals
        self.mean, self.deviation = (
            Statistic(jnp.zeros(config.features)),
            Statistic(jnp.ones(config.features)),
        )
        self.input = Dense(config.features * (1 + 2 * len(config.frequencies)), config.hidden, rngs)
        self.bias = nnx.Param(jax.random.normal(rngs.params(), (config.hidden,)) * 0.5)
        self.projector = Dense(config.hidden, output_width, rngs)
        self.relations = Relations(3, output_width, rngs, config.reach) if config.object_size else None

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, State)

    def observe(self, observation: Mapping[str, Any]) -> State:
        return State(observation["state"])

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

    def fit(self, observations: Iterable[State]) -> None:
        """Takes the normalisation from the sample."""
        rows = np.concatenate([self.prepare(state) for state in observations])
        rows = rows[rows.any(-1)]
        deviation = rows.std(0, dtype=np.float64)
        self.mean[...] = jnp.asarray(rows.mean(0, dtype=np.float64), jnp.float32)
        self.deviation[...] = jnp.asarray(np.where(deviation > 1e-6, deviation, 1), jnp.float32)

    def __call__(self, prepared: Float[Array, "n objects features"]) -> Encoded:
        x = ((prepared - self.mean[...]) / self.deviation[...]).clip(
            -_LARGEST_NORMALISED, _LARGEST_NORMALISED
        )
        if self.config.frequencies:
            x = jnp.concatenate([x, 2 * waves(x, np.array(self.config.frequencies))], -1)
        tokens = self.projector(jax.nn.gelu(self.input(x) + self.bias[...]))
        # A lone vector is never padding: zeros are then a real reading.
        valid = prepared.any(-1) | (self.tokens == 1)
        return Encoded(tokens, valid)

    def points(self, prepared: Array) -> Array:
        return prepared[..., :3] / (self.config.object_size or 1)
