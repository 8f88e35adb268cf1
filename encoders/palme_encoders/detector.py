"""Finds known kinds of object on a plane, from a fixed camera. Each kind appears at most once.

A coarse pass over the frame proposes places, and a second network looks closely at each. Centred crops let it
tell similar shapes apart, which one pass of the same cost does not.
"""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8
from pydantic import Field, PositiveInt, model_validator

from palme_encoders.convolution import Convolution, ConvolutionConfig
from palme_encoders.images import read_image
from palme_encoders.layers import Dense
from palme_encoders.settings import Settings
from palme_encoders.state import Statistic

_RARITY = 4.0  # few cells hold an object, so their scores start low
_SAME_OBJECT = 0.7  # cells
_WORTH_A_LOOK = 0.05


class DetectorConfig(Settings):
    image_size: tuple[PositiveInt, PositiveInt]  # width, height
    stem: tuple[ConvolutionConfig, ...] = Field(min_length=1)
    closer: tuple[ConvolutionConfig, ...] = Field(min_length=1)  # its total stride is the side of a crop
    proposals: PositiveInt = 12
    attributes: tuple[PositiveInt, ...]  # how many colours, shapes and so on; a kind has one of each

    @property
    def stride(self) -> int:
        return math.prod(stage.stride for stage in self.stem)

    def fits(self, image: Any) -> bool:
        """Whether the image has the camera's proportions, at any size."""
        is_plain = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)
        height, width = (image if is_plain else read_image(image)).shape[:2]
        return width > 0 and math.isclose(
            width * self.image_size[1], height * self.image_size[0], rel_tol=0.02
        )

    @model_validator(mode="after")
    def _stride_divides(self) -> Self:
        if any(side % self.stride for side in self.image_size):
            raise ValueError("the stem's total stride must divide image_size")
        if self.proposals > math.prod(self.image_size) // self.stride**2:
            raise ValueError("there are more proposals than cells of the stem's grid")
        return self


def attribute_codes(attributes: tuple[int, ...]) -> Float[np.ndarray, "kinds values"]:
    """For each kind, a one in the column of each of its attributes' values."""
    values = np.unravel_index(np.arange(math.prod(attributes)), attributes)
    return np.hstack(
        [np.eye(count, dtype=np.float32)[value] for count, value in zip(attributes, values, strict=True)]
    )


class Findings(NamedTuple):
    """Scores are logits, and points are a column and a row of the frame."""

    cell_scores: Float[Array, "n cells"]  # that an object's middle is in the cell
    cell_points: Float[Array, "n cells 2"]
    hiding: Float[Array, "n cells"]  # where an object that is out of sight may be
    proposed: Float[Array, "n proposals 2"]
    scores: Float[Array, "n proposals"]  # that the proposal is an object
    points: Float[Array, "n proposals 2"]
    kinds: Float[Array, "n proposals kinds"]


class _Stack(nnx.Module):
    def __init__(self, stages: tuple[ConvolutionConfig, ...], outputs: int, rngs: nnx.Rngs) -> None:
        *inputs, width = 3, *(stage.channels for stage in stages)
        self.stages = nnx.List([Convolution(*stage, rngs) for stage in zip(inputs, stages, strict=True)])
        self.head = Dense(width, outputs, rngs)

    def __call__(self, images: UInt8[Array, "n height width 3"]) -> Float[Array, "n cells outputs"]:
        x = images / 96 - 0.5
        for convolution in self.stages:
            change = jax.nn.relu(convolution(x))
            x = x + change if x.shape == change.shape else change
        return self.head(jax.lax.collapse(x, 1, 3))


class Detector(nnx.Module):
    def __init__(self, config: DetectorConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.stem, self.closer = (
            _Stack(config.stem, 4, rngs),
            _Stack(config.closer, 3 + sum(config.attributes), rngs),
        )
        self.to_plane = Statistic(jnp.eye(3))  # the camera's calibration: a homography from pixels

    def cell_centres(self) -> Float[np.ndarray, "cells 2"]:
        columns, rows = (np.arange(0.5, side // self.config.stride) for side in self.config.image_size)
        return np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2).astype(np.float32) * self.config.stride

    def findings(self, frames: UInt8[Array, "n height width 3"]) -> Findings:
        half_cell, coarse = self.config.stride / 2, self.stem(frames)
        cell_scores, cell_points = coarse[..., 0] - _RARITY, self.cell_centres() + half_cell * coarse[..., 2:]
        proposed = self._propose(*jax.lax.stop_gradient((cell_scores, cell_points)))
        close = self.closer(self._crops(frames, proposed))[:, 0].reshape(*proposed.shape[:2], -1)
        kinds = 2 * close[..., 3:] @ attribute_codes(self.config.attributes).T
        points = proposed + half_cell * close[..., 1:3]
        return Findings(cell_scores, cell_points, coarse[..., 1], proposed, 2 * close[..., 0], points, kinds)

    def _propose(self, scores: Float[Array, "n cells"], points: Float[Array, "n cells 2"]) -> Array:
        """The best cells' points as whole pixels, no two of them on one object."""

        def take_best(scores: Array, _: None) -> tuple[Array, Array]:
            best = jnp.take_along_axis(points, scores.argmax(1)[:, None, None], 1)
            same = ((points - best) ** 2).sum(-1) < (_SAME_OBJECT * self.config.stride) ** 2
            return jnp.where(same, -jnp.inf, scores), best[:, 0]

        _, best = jax.lax.scan(take_best, scores, length=self.config.proposals)
        return jnp.round(best.swapaxes(0, 1)).clip(0, np.array(self.config.image_size))

    def _crops(
        self, frames: Array, centres: Float[Array, "n proposals 2"]
    ) -> UInt8[Array, "crops side side 3"]:
        side = math.prod(stage.stride for stage in self.config.closer)
        padded = jnp.pad(frames, ((0, 0), *[(side // 2, side - side // 2)] * 2, (0, 0)))

        def crop(frame: Array, centre: Array) -> Array:
            return jax.lax.dynamic_slice(frame, (centre[1], centre[0], 0), (side, side, 3))

        return jax.lax.collapse(jax.vmap(jax.vmap(crop, (None, 0)))(padded, centres.astype(int)), 0, 2)

    def __call__(self, frames: UInt8[Array, "n height width 3"]) -> Float[Array, "n kinds 3"]:
        """For each kind, the chance that it is in sight, and its likeliest x and y on the plane."""
        found = self.findings(frames)
        real = jax.nn.sigmoid(found.scores)[..., None]
        # A kind that one object surely is cannot be another's, unless both proposals are that object.
        gaps = jnp.linalg.norm(found.points[:, :, None] - found.points[:, None], axis=-1)
        rivals = 1.0 * (gaps > _SAME_OBJECT * self.config.stride)
        untaken = rivals @ jnp.log1p(-0.999 * real * jax.nn.softmax(found.kinds))
        chances = real * jax.nn.softmax(found.kinds + untaken)
        in_sight = chances.max(1)[..., None]
        likeliest = jnp.take_along_axis(found.points, chances.argmax(1)[..., None], 1)
        guess = jnp.asarray(self.cell_centres())[found.hiding.argmax(1), None]
        pixels = jnp.pad(
            jnp.where(in_sight > _WORTH_A_LOOK, likeliest, guess), ((0, 0), (0, 0), (0, 1)), constant_values=1
        )
        plane = jnp.matmul(pixels, self.to_plane[...].T, precision="highest")
        return jnp.concatenate([in_sight, plane[..., :2] / plane[..., 2:]], -1)
