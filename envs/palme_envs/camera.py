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
