"""A pinhole camera, as plain geometry."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Camera:
    eye: Point
    target: Point
    vertical_fov_degrees: float
    near: float = 0.3  # metres; nothing closer is drawn
    far: float = 4.0

    @cached_property
    def _axes(self) -> list[list[float]]:
        forward = np.subtract(self.target, self.eye)
        right = np.cross(forward, (0, 0, 1))
        return [(axis / np.linalg.norm(axis)).tolist() for axis in (right, np.cross(right, forward), forward)]

    @property
    def tilt(self) -> float:
        """Radians below the horizon."""
        return math.asin(-self._axes[2][2])

    def project(self, x: float, y: float, z: float) -> Point:
        """Right and up on an image plane one metre away, and the point's depth."""
        x, y, z = x - self.eye[0], y - self.eye[1], z - self.eye[2]
        right, up, depth = (a * x + b * y + c * z for a, b, c in self._axes)
        return right / depth, up / depth, depth

    def focal_length(self, height: int) -> float:
        """In pixels, for a frame of this height."""
        return height / 2 / math.tan(math.radians(self.vertical_fov_degrees) / 2)

    def matrix(self, size: tuple[int, int]) -> np.ndarray:
        """3 × 4, from (x, y, z, 1) to a multiple of (column, row, 1)."""
        focal = self.focal_length(size[1])
        lens = np.array([[focal, 0, size[0] / 2], [0, -focal, size[1] / 2], [0, 0, 1]])
        return lens @ np.array(self._axes) @ np.column_stack([np.eye(3), np.negative(self.eye)])
