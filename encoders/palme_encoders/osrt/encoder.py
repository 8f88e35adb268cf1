"""A frozen OSRT as an encoder: an MLP maps each slot to tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from pydantic import PositiveInt
lazy from scipy.optimize import linear_sum_assignment  # slow to import

from palme_encoders.compiled import compiled_frozen
from palme_encoders.encoder import Encoded, Encoder, EncoderConfig, frozen_copy
from palme_encoders.errors import InputError
from palme_encoders.images import read_image
from palme_encoders.layers import Dense, waves
from palme_encoders.masks import read_masks
from palme_encoders.osrt.network import Osrt, OsrtConfig
from palme_encoders.osrt.rays import Samples, sample
from palme_encoders.relations import Relations

_POSITION_WAVES = np.array([0.2, 0.4, 0.8])  # radians for each object size


@dataclass(frozen=True)
class Views:
    """Images of one scene, and each one's camera: 3 × 4, from (x, y, z, 1) to a multiple of (column, row, 1).

    Referrals need each view's instance masks too. They only choose which slot gets which number.
    """

    images: Sequence[Any]
    cameras: ArrayLike
    masks: ArrayLike | None = None


class SlotsConfig(EncoderConfig):
    type: Literal["osrt"] = "osrt"
    osrt: OsrtConfig
    hidden: PositiveInt = 256
    tokens_per_slot: PositiveInt = 1
    relations: bool = False  # slots see each other
    referrals: bool = False

    def build(self, output_width: int, rngs: nnx.Rngs) -> SlotEncoder:
        return (MatchedSlotEncoder if self.referrals else SlotEncoder)(self, output_width, rngs)


def read_views(views: Views, tokens: int) -> Samples:
    images, cameras = [read_image(image) for image in views.images], np.asarray(views.cameras, np.float64)
    if len(images) < 2 or len({image.shape for image in images}) > 1:
        raise InputError(f"OSRT needs two or more views of one size, not {[i.shape[:2] for i in images]}.")
    if cameras.shape != (len(images), 3, 4):
        raise InputError(f"Each of the {len(images)} views needs a 3 × 4 camera; got {cameras.shape}.")
    if not np.isfinite(cameras).all() or (np.linalg.matrix_rank(cameras[..., :3]) < 3).any():
        raise InputError("A camera's matrix must be finite, and its first three columns invertible.")
    return sample(np.stack(images), cameras, tokens)


class SlotEncoder(Encoder):
    inputs: ClassVar[tuple[str, ...]] = ("views", "cameras")

    def __init__(self, config: SlotsConfig, output_width: int, rngs: nnx.Rngs) -> None:
        self.config, self.referrals, self.tokens_per_object = config, config.referrals, config.tokens_per_slot
        self.tokens = config.osrt.slots * config.tokens_per_slot
        self.features = Dense(config.osrt.width, config.hidden, rngs)
        self.position = Dense(3 + 6 * len(_POSITION_WAVES), config.hidden, rngs)
        self.projector = Dense(config.hidden, config.tokens_per_slot * output_width, rngs)
        self.relations = (
            Relations(3, config.tokens_per_slot * output_width, rngs) if config.relations else None
        )
        self.use(Osrt(config.osrt, nnx.Rngs(0)))

    def use(self, osrt: Osrt) -> None:
        self.osrt = frozen_copy(osrt)

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, Views)

    def observe(self, observation: Mapping[str, Any]) -> Views:
        return Views(*(observation[key] for key in self.inputs))

    def prepare(self, observation: Any) -> np.ndarray:
        """A row for each slot: its position, then its features. Rows of zeros pad."""
        samples = read_views(observation, self.config.osrt.tokens)
        slots = compiled_frozen(self.osrt)(jax.tree.map(lambda array: array[None], samples))
        features, positions, filled, attention = (np.asarray(array)[0] for array in slots)
        rows = np.hstack([positions, features]) * filled[:, None]
        return self._ordered(rows, attention, samples, observation)

    def _ordered(self, rows: np.ndarray, attention: np.ndarray, samples: Samples, views: Views) -> np.ndarray:
        return rows

    def __call__(self, prepared: Float[Array, "n slots features"]) -> Encoded:
        positions = self.points(prepared)
        x = 2 * self.position(jnp.concatenate([positions / 2, waves(positions, _POSITION_WAVES)], -1))
        tokens = self.projector(jax.nn.gelu(x + 0.7 * self.features(prepared[..., 3:])))
        valid = prepared.any(-1).repeat(self.tokens_per_object, 1)
        return Encoded(tokens.reshape(len(prepared), self.tokens, -1), valid)

    def points(self, prepared: Array) -> Array:
        return prepared[..., :3] - np.divide(self.config.osrt.centre, self.config.osrt.object_size)


class MatchedSlotEncoder(SlotEncoder):
    """Object j gets the slot that attends most to its true mask, and no slot serves two objects."""

    inputs = ("views", "cameras", "view_masks")

    def _ordered(self, rows: np.ndarray, attention: np.ndarray, samples: Samples, views: Views) -> np.ndarray:
        if views.masks is None:
            raise InputError("This model numbers its slots by instance masks: give Views its `masks`.")
        masks = read_masks(views.masks, samples.images.shape[:3], len(rows))
        numbers = masks[
            np.arange(len(masks))[:, None], samples.pixels[..., 0], samples.pixels[..., 1]
        ].ravel()
        overlaps = (numbers == np.arange(1, len(rows) + 1)[:, None]) @ attention.T
        objects, slots = linear_sum_assignment(overlaps, maximize=True)
        return rows[slots] * (overlaps[objects, slots] > 1e-3)[:, None]
