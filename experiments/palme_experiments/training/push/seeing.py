"""The detector's lesson: frames, and where each block truly is."""

import functools
from random import Random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from palme.loss import Sums
from palme_encoders.detector import Detector
from palme_policies.push.network import to_pixels
lazy from palme_experiments.training.push.frames import Studio

_SCENES, _STEPS = 256, 64  # the same scenes, coloured anew, serve this many steps: drawing costs the most
_MATCH = 0.6  # cells between a proposal and the block that it counts as
_HIDDEN_WEIGHT = 0.2  # a hidden block's place is only a guess, but it says where to look


class Frames(NamedTuple):
    rgb: np.ndarray
    pixels: np.ndarray  # [n, kinds, 2]
    present: np.ndarray
    in_sight: np.ndarray


@functools.cache
def _studio(size: tuple[int, int]) -> Studio:
    return Studio(size, _SCENES)


def batch(size: tuple[int, int], rows: int, seed: str, step: int) -> Frames:
    random = Random(f"{seed} {step}")
    scenes = (f"{seed} {step // _STEPS} {random.randrange(_SCENES)}" for _ in range(rows))
    frames = [_studio(size).frame(scene, random) for scene in scenes]
    rgb, layouts, in_sight = map(np.stack, zip(*frames, strict=True))
    points = np.dstack([layouts[..., 1:3], np.ones(in_sight.shape)]) @ to_pixels(size).T
    return Frames(rgb, (points[..., :2] / points[..., 2:]).astype(np.float32), layouts[..., 0] > 0, in_sight)


def _distances(points: Array | np.ndarray, blocks: np.ndarray) -> Array:
    """[n, points, kinds]"""
    return jnp.sqrt(((points[..., None, :] - blocks[:, None]) ** 2).sum(-1) + 0.01)


def loss(detector: Detector, frames: Frames, key: Array) -> Sums:
    found, stride = detector.findings(jnp.asarray(frames.rgb)), detector.config.stride
    in_sight, hidden = frames.in_sight[:, None], (frames.present & ~frames.in_sight)[:, None]
    near = jax.nn.softmax(-3 * (_distances(detector.cell_centres(), frames.pixels) / stride) ** 2, 1)
    total = optax.sigmoid_binary_cross_entropy(found.cell_scores, (near * in_sight).sum(2).clip(0, 1)).sum()
    total += 3 * (near * in_sight * _distances(found.cell_points, frames.pixels)).sum() / stride
    total -= _HIDDEN_WEIGHT * (near * hidden * jax.nn.log_softmax(found.hiding)[..., None]).sum()

    gaps = jnp.where(in_sight, _distances(found.proposed, frames.pixels), jnp.inf)
    matched, nearest = gaps.min(2) < _MATCH * stride, gaps.argmin(2)
    errors = jnp.take_along_axis(_distances(found.points, frames.pixels), nearest[..., None], 2)[..., 0]
    naming = optax.softmax_cross_entropy_with_integer_labels(found.kinds, nearest)
    total += optax.sigmoid_binary_cross_entropy(found.scores, matched).sum()
    total += (2 * naming + 5 * errors / stride).sum(where=matched)
    right = (
        (gaps < _MATCH * stride)
        & (found.scores > 0)[..., None]
        & (found.kinds == found.kinds.max(2, keepdims=True))
    )
    seen = frames.in_sight.sum()
    return {
        "loss": (total, seen),
        "right": (right.any(1).sum(), seen),
        "pixel error": (errors.sum(where=matched), matched.sum()),
    }
