"""The object-centric ViT: one run on the image under each instance mask, and one token from each run.

Under a mask nearly all patches are blank, so a run takes only those that the mask covers most.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from palme_encoders.encoder import Encoded, Encoder, EncoderConfig
from palme_encoders.images import read_image
from palme_encoders.layers import Dense, LayerNorm, waves
from palme_encoders.masks import read_masks
from palme_encoders.relations import Relations
from palme_encoders.transformer import Block
from palme_encoders.vit import WAVES

_HEAD_SIZE = 32


@dataclass(frozen=True)
class Instances:
    """An image, and at each of its pixels the number of the object there: 0 for none."""

    image: Any
    masks: ArrayLike


class ObjectViTConfig(EncoderConfig):
    type: Literal["object-vit"] = "object-vit"
    objects: PositiveInt = 8  # at most
    patch_size: PositiveInt = 6
    patches: PositiveInt = 4  # of each object
    heads: PositiveInt = 2
    layers: NonNegativeInt = 1
    object_size: PositiveFloat | None = (
        None  # as a share of the image's side; with it, objects see each other
    )
    referrals: bool = False

    def build(self, output_width: int, rngs: nnx.Rngs) -> ObjectViT:
        return ObjectViT(self, output_width, rngs)


class ObjectViT(Encoder):
    inputs = ("rgb", "masks")

    def __init__(self, config: ObjectViTConfig, output_width: int, rngs: nnx.Rngs) -> None:
        self.config, self.tokens, self.referrals = config, config.objects, config.referrals
        width = config.heads * _HEAD_SIZE
        self.pixels = Dense(4 * config.patch_size**2, width, rngs)
        self.positions = Dense(4 * len(WAVES), width, rngs)
        # Most of a patch is blank, and colours are learnt late unless they start as loud as positions.
        self.pixels.kernel[...] *= 5
        self.blocks = nnx.List([Block(width, config.heads, _HEAD_SIZE, rngs) for _ in range(config.layers)])
        self.norm, self.projector = LayerNorm(width), Dense(width, output_width, rngs)
        self.relations = Relations(2, output_width, rngs) if config.object_size else None

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, Instances)

    def observe(self, observation: Mapping[str, Any]) -> Instances:
        return Instances(observation["rgb"], observation["masks"])

    def prepare(self, observation: Any) -> np.ndarray:
        """For each object and patch: its centre from -1 to 1, then each pixel's colour and mask."""
        image, size = read_image(observation.image), self.config.patch_size
        masks = read_masks(observation.masks, image.shape[:2], self.tokens)
        prepared = np.zeros((self.tokens, self.config.patches, 2 + 4 * size**2), np.float32)
        pixels = np.argwhere(masks)
        numbers = masks[tuple(pixels.T)]
        for number in np.unique(numbers):
            own = pixels[numbers == number]
            origin = np.rint(own.mean(0) + 0.5).astype(int)  # four patches meet at the object's centre
            cells, within = np.divmod(own - origin, size)
            keys = (cells - cells.min(0)) @ (masks.shape[1], 1)
            _, first, cell_of, counts = np.unique(keys, True, True, True)
            patches = np.zeros((len(counts), size, size, 4), np.float32)
            patches[cell_of, *within.T, :3] = image[tuple(own.T)] / 64 - 2
            patches[cell_of, *within.T, 3] = 1
            centres = 2 * (origin + (cells[first] + 0.5) * size) / masks.shape - 1
            kept = np.argsort(-counts, kind="stable")[: self.config.patches]
            prepared[number - 1, : len(kept)] = np.hstack([centres, patches.reshape(len(counts), -1)])[kept]
        return prepared

    def __call__(self, prepared: Float[Array, "n objects patches features"]) -> Encoded:
        patches = prepared.reshape(-1, *prepared.shape[2:])
        x = self.pixels(patches[..., 2:]) + self.positions(waves(patches[..., :2], WAVES))
        x *= patches.any(-1, keepdims=True)
        for block in self.blocks:
            x += block(x)[0]
        tokens = self.projector(self.norm(x.mean(1)))
        return Encoded(tokens.reshape(*prepared.shape[:2], -1), prepared.any((2, 3)))

    def points(self, prepared: Array) -> Array:
        centres = prepared[..., :2].sum(2) / prepared.any(-1).sum(-1, keepdims=True).clip(1)
        return centres / (2 * (self.config.object_size or 1))
