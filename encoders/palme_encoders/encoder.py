"""What an encoder is."""

from typing import Any, NamedTuple

import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float


class Encoded(NamedTuple):
    tokens: Float[Array, "observations tokens width"]
    valid: Bool[Array, "observations tokens"]


class Encoder(nnx.Module):
    """Turns one kind of observation into `tokens` vectors as wide as a word embedding."""

    tokens: int

    def accepts(self, observation: Any) -> bool:
        raise NotImplementedError

    def prepare(self, observation: Any) -> np.ndarray:
        """Checks the observation and gives it the one shape that `__call__` takes batches of."""
        raise NotImplementedError

    def __call__(self, prepared: Array) -> Encoded:
        raise NotImplementedError
