"""Cameras' rays, and the few pixels of each view that become tokens.

A camera is a 3 × 4 matrix from (x, y, z, 1) to a multiple of (column, row, 1).
"""

from typing import Any, NamedTuple

import numpy as np

WINDOW = 7  # pixels across the square that a token sees
_CONTRAST = 12  # of 255: a pixel further than this from the view's median colour stands out
_PLAIN_WEIGHT = 1e-4


class Rays(NamedTuple):
    origins: Any  # [..., 3]
    directions: Any  # [..., 3], of length 1


class Samples(NamedTuple):
    """What the network reads of one scene, or with a leading axis of many."""

    images: Any  # [views, height, width, 3]
    cameras: Any  # [views, 3, 4]
    backgrounds: Any  # [views, 3]
    pixels: Any  # [views, tokens, 2] row and column
    windows: Any  # [views, tokens, WINDOW² × 3]
    rays: Rays  # [views, tokens]


def rays_through(camera: np.ndarray, pixels: np.ndarray) -> Rays:
    """`pixels` are rows and columns."""
    inverse = np.linalg.inv(camera[:, :3])
    directions = (pixels[..., ::-1] + 0.5) @ inverse[:, :2].T + inverse[:, 2]
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    origins = np.broadcast_to(-inverse @ camera[:, 3], directions.shape)
    return Rays(origins.astype(np.float32), directions.astype(np.float32))


def background(image: np.ndarray) -> np.ndarray:
    return np.median(image[::8, ::8].reshape(-1, 3), 0).astype(np.int16)


def salient_pixels(image: np.ndarray, plain: np.ndarray, count: int, phase: float = 0.5) -> np.ndarray:
    """Rows and columns, spread evenly over what stands out from the colour `plain`."""
    flat = image.reshape(-1)
    stands_out = np.abs(flat - np.tile(plain, len(flat) // 3)) > _CONTRAST
    weights = (stands_out[::3] | stands_out[1::3] | stands_out[2::3]) + _PLAIN_WEIGHT
    totals = weights.cumsum()
    chosen = totals.searchsorted((np.arange(count) + phase) * totals[-1] / count)
    return np.stack(np.divmod(chosen, image.shape[1]), -1)


def sample(images: np.ndarray, cameras: np.ndarray, tokens: int, phase: float = 0.5) -> Samples:
    backgrounds = np.stack([background(image) for image in images])
    pixels = np.stack(
        [salient_pixels(*view, tokens, phase) for view in zip(images, backgrounds, strict=True)]
    )
    span = np.arange(WINDOW) - WINDOW // 2
    rows, columns = ((pixels[..., axis, None] + span).clip(0, images.shape[axis + 1] - 1) for axis in (0, 1))
    windows = images[np.arange(len(images))[:, None, None, None], rows[..., None], columns[..., None, :]]
    rays = Rays(*map(np.stack, zip(*map(rays_through, cameras, pixels, strict=True), strict=True)))
    return Samples(
        images, cameras.astype(np.float32), backgrounds, pixels, windows.reshape(*pixels.shape[:2], -1), rays
    )
