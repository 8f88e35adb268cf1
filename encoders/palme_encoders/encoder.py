"""What an encoder is, and how a configuration finds its class."""

import importlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float
from pydantic import BeforeValidator, SerializeAsAny

from palme_encoders.relations import Relations
from palme_encoders.settings import Settings

PLUG_INS = "PALME_ENCODERS"  # modules to import. A model's own files never name code to run.
_TYPES: dict[str, type["EncoderConfig"]] = {}


class Encoded(NamedTuple):
    tokens: Float[Array, "observations tokens width"]
    valid: Bool[Array, "observations tokens"]


@dataclass(frozen=True)
class Special:
    """One of the tokenizer's special tokens in a sentence. No text turns into one."""

    name: str


class Statistic(nnx.Variable):
    """Saved with the weights, never trained."""


class Encoder(nnx.Module):
    """Turns one kind of observation into `tokens` vectors as wide as a word embedding."""

    tokens: int
    inputs: ClassVar[tuple[str, ...]] = ()  # the keys of a robot's observation that `observe` reads
    # With referrals the tokens come in equal runs, one for each object, and a sentence numbers the runs.
    referrals: bool = False
    tokens_per_object: int = 1
    relations: Relations | None = None  # runs once the objects' tokens have their referrals

    def accepts(self, observation: Any) -> bool:
        raise NotImplementedError

    def unfold(self, observation: Any) -> list[Any]:
        """What stands in a sentence for the observation: its pieces, and any marks between them."""
        return [observation]

    def prepare(self, observation: Any) -> np.ndarray:
        """Checks the observation and gives it the one shape that `__call__` takes batches of."""
        raise NotImplementedError

    def __call__(self, prepared: Array) -> Encoded:
        raise NotImplementedError

    def points(self, prepared: Array) -> Float[Array, "observations objects axes"]:
        """For `relations`: where each object is, in object sizes."""
        raise NotImplementedError

    def observe(self, observation: Mapping[str, Any]) -> Any:
        """What goes in a sentence for a robot's observation."""
        return observation[self.inputs[0]]

    def fit(self, observations: Iterable[Any]) -> None:
        """Sees a sample of the training data before the first step."""


class EncoderConfig(Settings):
    """A subclass with a default `type` of its own can be named in recipes and stored models."""

    type: str

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "type" in cls.__annotations__:
            _TYPES[cls.model_fields["type"].default] = cls

    def build(self, output_width: int, rngs: nnx.Rngs) -> Encoder:
        raise NotImplementedError


def read_encoder(values: Any) -> Any:
    if not isinstance(values, Mapping):
        return values
    for module in os.environ.get(PLUG_INS, "").replace(",", " ").split():
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ValueError(f"cannot import {module!r}, which {PLUG_INS} names: {error}") from None
    if (name := str(values.get("type"))) not in _TYPES:
        raise ValueError(
            f"unknown encoder type {name!r}; choose from {', '.join(sorted(_TYPES))}. "
            f"For one of your own, import its module first, or name the module in {PLUG_INS}"
        )
    return _TYPES[name].model_validate(values)


AnyEncoder = Annotated[SerializeAsAny[EncoderConfig], BeforeValidator(read_encoder)]


def frozen_copy(module: Any) -> Any:
    """A copy whose weights no trainer touches."""
    copy = nnx.clone(module)
    for _, part in nnx.iter_modules(copy):
        for name, value in list(vars(part).items()):
            if isinstance(value, nnx.Param):
                setattr(part, name, Statistic(value.get_value()))
    return copy
