"""The kitchen's geometry. Heights count from the worktops, where the arm is mounted too."""

import math
from typing import NamedTuple

import numpy as np

from palme_envs.camera import Camera
from palme_envs.kitchen.things import Colour
from palme_envs.poses import Pose

DRAWER, BIN, USER = "drawer", "bin", "user"


class Place(NamedTuple):
    """The lengths are in the frame of a robot that stands at `station`."""

    station: Pose
    colour: Colour
    height: float = 0.0  # of what things rest on
    xs: tuple[float, float] = (0.42, 0.64)  # where they are put; in the drawer, when it is open
    half_width: float = 0.28


PLACES = {
    "counter": Place(Pose(-0.5, 0.5, math.pi / 2), (0.58, 0.58, 0.6)),
    "far counter": Place(Pose(0.6, 0.0, 0.0), (0.36, 0.44, 0.5)),
    "table": Place(Pose(0.5, -0.5, -math.pi / 2), (0.62, 0.52, 0.4)),
    DRAWER: Place(Pose(0.5, 0.5, math.pi / 2), (0.66, 0.62, 0.5), -0.1, (0.5, 0.56), 0.17),
    BIN: Place(Pose(-0.5, -0.5, -math.pi / 2), (0.34, 0.42, 0.34), -0.1, (0.47, 0.62), 0.17),
    USER: Place(Pose(-0.6, 0.0, math.pi), (0.5, 0.42, 0.5), 0.0, (0.44, 0.58), 0.2),
}
SURFACES = ("counter", "far counter", "table")
FLOOR = -0.75
REACH, OUT_OF_REACH = 0.72, (0.84, 0.9)  # metres ahead of the base
TRAVEL, OPEN_FROM, SHUT_UP_TO = 0.28, 0.24, 0.07  # metres that the drawer is out
HANDLE = (0.59, 0.0, -0.03)  # of the shut drawer
BASE_STEP = np.array([0.1, 0.1, 0.3])  # metres and radians an action
HOME = np.array([0.4, 0.35, 0.2, 1.0])  # to one side, where the camera sees what it holds
FRAME_SIZE = (96, 64)
_EYE, _GAZE, _FOV_DEGREES = (0.0, -0.22, 0.62), (0.52, 0.06, 0.02), 40.0


def head_camera(base: Pose) -> Camera:
    return Camera(base.world(*_EYE)[:3], base.world(*_GAZE)[:3], _FOV_DEGREES, far=8.0)
