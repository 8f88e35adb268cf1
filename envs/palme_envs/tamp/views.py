"""Cameras around the table, and what each sensor beyond the robot's own camera gives."""

import math
from random import Random

import numpy as np
from gymnasium import spaces

from palme_envs.camera import Camera
from palme_envs.tamp.scene import MAX_CUBES

VIEW_SIZE = (128, 96)
VIEW_KEYS = ("views", "cameras", "view_masks")
_TARGET, _DISTANCE, _FOV_DEGREES = (0.5, 0.0, 0.09), 1.5, 23.0
_RIG = ((0, 30), (-55, 40), (55, 40))  # each camera's azimuth and elevation, in degrees


def orbit(azimuth_degrees: float, elevation_degrees: float) -> Camera:
    """At azimuth 0 it faces the robot."""
    azimuth, elevation = math.radians(azimuth_degrees), math.radians(elevation_degrees)
    reach = _DISTANCE * math.cos(elevation)
    offset = reach * math.cos(azimuth), reach * math.sin(azimuth), _DISTANCE * math.sin(elevation)
    x, y, z = np.add(_TARGET, offset).tolist()
    return Camera((x, y, z), _TARGET, _FOV_DEGREES)


def rig(turn_degrees: float = 0.0) -> list[Camera]:
    return [orbit(azimuth + turn_degrees, elevation) for azimuth, elevation in _RIG]


def draw_camera(random: Random) -> Camera:
    return orbit(random.uniform(-180, 180), random.uniform(15, 65))


def degrees_between(a: Camera, b: Camera) -> float:
    cosine = np.subtract(a.eye, _TARGET) @ np.subtract(b.eye, _TARGET) / _DISTANCE**2
    return math.degrees(math.acos(np.clip(cosine, -1, 1)))


def sensor_spaces(frame_size: tuple[int, int]) -> dict[str, spaces.Box]:
    views = len(_RIG), *VIEW_SIZE[::-1]
    return {
        "masks": spaces.Box(0, MAX_CUBES, frame_size[::-1], np.uint8),
        "views": spaces.Box(0, 255, (*views, 3), np.uint8),
        "cameras": spaces.Box(-1e3, 1e3, (len(_RIG), 3, 4), np.float32),
        "view_masks": spaces.Box(0, MAX_CUBES, views, np.uint8),
    }
