"""Frames on the floor."""

import math
from typing import NamedTuple

Placement = tuple[float, float, float, float]  # x, y, z and yaw


class Pose(NamedTuple):
    x: float
    y: float
    yaw: float

    def world(self, x: float, y: float, z: float, yaw: float = 0.0) -> Placement:
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return self.x + x * cos - y * sin, self.y + x * sin + y * cos, z, self.yaw + yaw

    def local(self, x: float, y: float, z: float, yaw: float = 0.0) -> Placement:
        cos, sin, x, y = math.cos(self.yaw), math.sin(self.yaw), x - self.x, y - self.y
        return x * cos + y * sin, y * cos - x * sin, z, math.remainder(yaw - self.yaw, math.tau)
