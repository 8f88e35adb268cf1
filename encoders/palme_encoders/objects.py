"""One token for each object that a pretrained, frozen detector finds in the image."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, PositiveInt

from palme_encoders.compiled import compiled_frozen
from palme_encoders.detector import Detector, DetectorConfig, attribute_codes
from palme_encoders.encoder import Encoded, Encoder, EncoderConfig, frozen_copy
from palme_encoders.errors import InputError
from palme_encoders.images import IMAGE_TYPES, read_image
from palme_encoders.layers import Dense, LayerNorm
from palme_encoders.relations import Round, nearness, nearness_size, offsets_between

# Lengths are in units of `object_size`.
_WAVES = np.outer([0.2, 0.4, 0.8, 1.6, 3.2], np.exp(0.25j * np.pi * np.arange(4))).ravel()
_HEIGHTS = 0.6 / np.abs(_WAVES)  # long waves first, so that rough places are learnt before fine ones


@dataclass(frozen=True)
class Detections:
    """The detector's output in place of the image: for each kind, its chance of being in sight, x and y."""

    values: ArrayLike


class ObjectsConfig(EncoderConfig):
    type: Literal["objects"] = "objects"
    detector: DetectorConfig
    object_size: PositiveFloat = 0.05  # on the detector's plane
    objects: PositiveInt = 10  # at most
    hidden: PositiveInt = 128
    rounds: PositiveInt = 2

    def build(self, output_width: int, rngs: nnx.Rngs) -> ObjectEncoder:
        return ObjectEncoder(self, output_width, rngs)


class ObjectEncoder(Encoder):
    """It takes only images of the detector's shape, so a model can have another encoder for the rest."""

    inputs = ("rgb",)

    def __init__(self, config: ObjectsConfig, output_width: int, rngs: nnx.Rngs) -> None:
        self.config, self.tokens = config, config.objects
        values = sum(config.detector.attributes)
        self.kind, self.place = (
            Dense(values, config.hidden, rngs),
            Dense(2 * len(_WAVES), config.hidden, rngs),
        )
        pair_features = nearness_size(2) + len(config.detector.attributes)
        self.rounds = nnx.List([Round(pair_features, config.hidden, rngs) for _ in range(config.rounds)])
        self.norm, self.projector = LayerNorm(config.hidden), Dense(config.hidden, output_width, rngs)
        self.use(Detector(config.detector, nnx.Rngs(0)))

    def use(self, detector: Detector) -> None:
        self.detector = frozen_copy(detector)

    def accepts(self, observation: Any) -> bool:
        if isinstance(observation, IMAGE_TYPES):
            return self.config.detector.fits(observation)
        return isinstance(observation, Detections)

    def prepare(self, observation: Any) -> np.ndarray:
        """A row for each object in sight: one more than its kind, then x and y. Rows of zeros pad."""
        if isinstance(observation, Detections):
            found = np.asarray(observation.values, np.float32)
        else:
            frame = read_image(observation, self.config.detector.image_size)
            found = np.asarray(compiled_frozen(self.detector)(frame[None]))[0]
        if found.shape != (math.prod(self.config.detector.attributes), 3) or not np.isfinite(found).all():
            raise InputError(
                f"Detections are three finite numbers for each kind, not an array of {found.shape}."
            )
        surest = np.argsort(-found[:, 0], kind="stable")[: self.tokens]
        kinds = np.sort(surest[found[surest, 0] > 0.5])
        rows = np.zeros((self.tokens, 3), np.float32)
        rows[: len(kinds)] = np.column_stack([kinds + 1, found[kinds, 1:]])
        return rows

    def __call__(self, prepared: Float[Array, "n objects 3"]) -> Encoded:
        attributes = self.config.detector.attributes
        kinds, points = prepared[..., 0].astype(int) - 1, prepared[..., 1:] / self.config.object_size
        angles = points[..., :1] * _WAVES.real + points[..., 1:] * _WAVES.imag
        x = 2 * self.kind(jnp.asarray(attribute_codes(attributes))[kinds])
        x += self.place(jnp.concatenate([_HEIGHTS * jnp.sin(angles), _HEIGHTS * jnp.cos(angles)], -1))
        values = jnp.stack(jnp.unravel_index(kinds, attributes), -1)
        alike = 2.0 * (values[:, None] == values[:, :, None])
        pairs, valid = jnp.concatenate([nearness(offsets_between(points)), alike], -1), kinds >= 0
        for relations in self.rounds:
            x = relations(x, pairs, valid[:, None])
        return Encoded(self.projector(self.norm(x)), valid)
