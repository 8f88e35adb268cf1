"""The blocks' outlines and meshes. A block's origin is the middle of its base."""

import functools

import numpy as np

from palme_envs.language_table.board import BLOCK_HEIGHT, SHAPES

_FOOTPRINTS = {
    "moon": (0.0525, 0.0257),
    "cube": (0.0397, 0.0397),
    "star": (0.0444, 0.0408),
    "pentagon": (0.0444, 0.0413),
}


def ring(radii: list[float], first_degrees: float = -90) -> np.ndarray:
    angles = np.radians(first_degrees + np.linspace(0, 360, len(radii), endpoint=False))
    return np.array(radii)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _blunted(corners: np.ndarray, share: float) -> np.ndarray:
    towards = [corners + share * (np.roll(corners, step, 0) - corners) for step in (1, -1)]
    return np.stack(towards, 1).reshape(-1, 2)


def _crescent() -> np.ndarray:
    back = np.radians(np.linspace(0, 180, 7))
    hollow = np.linspace(-0.85, 0.85, 5)
    return np.concatenate(
        [
            np.column_stack([np.cos(back), np.sin(back) + 0.1]),
            np.column_stack([hollow, 0.27 - 0.4 * hollow**2]),
        ]
    )


@functools.cache
def outline(shape: int, bluntness: float = 0.1, star_waist: float = 0.58) -> np.ndarray:
    """Corners, anticlockwise. Every one of them can be seen from the origin."""
    corners = {
        "moon": _crescent(),
        "cube": _blunted(ring([1.0] * 4, 45), bluntness),
        "star": _blunted(ring([1.0, star_waist] * 5), 2 * bluntness),
        "pentagon": _blunted(ring([1.0] * 5), bluntness),
    }[SHAPES[shape]]
    low, high = corners.min(0), corners.max(0)
    # As upstream's are: the pentagon about its corners' mean, and the others about their bounding box.
    origin = corners.mean(0) if SHAPES[shape] == "pentagon" else (low + high) / 2
    return (origin - corners) / (high - low) * _FOOTPRINTS[SHAPES[shape]]


def hull_points(shape: int) -> list[list[float]]:
    return [[x, y, z] for z in (0.0, BLOCK_HEIGHT) for x, y in outline(shape).tolist()]


def prism(corners: np.ndarray, height: float = BLOCK_HEIGHT, bevel: float = 0.002) -> dict[str, list]:
    """An upright prism with a bevelled top, as pybullet's `createVisualShape` takes it."""
    edges = np.roll(corners, -1, 0) - np.roll(corners, 1, 0)
    outward = np.column_stack([edges[:, 1], -edges[:, 0]]) / np.linalg.norm(edges, axis=1, keepdims=True)
    count, up = len(corners), [0.0, 0.0, 1.0]
    levels = (corners, 0.0), (corners, height - bevel), (corners - bevel * outward, height)
    vertices = [[x, y, z] for points, z in levels for x, y in points.tolist()] + [[0.0, 0.0, height]]
    normals = [[x, y, 0.0] for x, y in outward.tolist()] * 2 + [up] * (count + 1)
    indices = []
    for corner in range(count):
        a, b = corner, (corner + 1) % count
        for low, high in (0, count), (count, 2 * count):
            indices += [low + a, low + b, high + b, low + a, high + b, high + a]
        indices += [2 * count + a, 2 * count + b, 3 * count]
    return {"vertices": vertices, "indices": indices, "normals": normals}
