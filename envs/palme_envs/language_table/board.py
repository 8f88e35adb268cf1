"""The board, its blocks and its camera, with the public Language-Table's measurements in metres.

In the image, up is -x and left is -y. A layout is an array with a row for each of the 16 kinds of block:
1 if it is on the board, then its x, y and yaw.
"""

import math

import numpy as np

from palme_envs.camera import Camera

WORKSPACE = np.array([[0.15, -0.3048], [0.6, 0.3048]])  # where the pusher can go
MIDDLE = WORKSPACE.mean(0)
START_AREA = WORKSPACE + np.array([[0.08], [-0.08]])
BOARD_CENTRE, BOARD_SIZE = (0.35, 0.0), (0.4572, 0.6096)
MAX_ACTION = 0.1
CONTROL_HZ = 10
PUSHER_RADIUS, PUSHER_LENGTH, PUSHER_CLEARANCE = 0.0127, 0.135, 0.005
BLOCK_HEIGHT = 0.0381

FRAME_SIZE = (320, 180)
_TILT = math.radians(54)
CAMERA = Camera(
    eye=(0.75, 0.0, 0.5),
    target=(0.75 - math.cos(_TILT), 0.0, 0.5 - math.sin(_TILT)),
    vertical_fov_degrees=2 * math.degrees(math.atan(90 / (0.803 * 320))),
    near=0.02,
)

COLOURS = {"red": (1, 0.4, 0.4), "blue": (0.4, 0.4, 1), "green": (0.4, 1, 0.4), "yellow": (1, 1, 0.4)}
SHAPES = ("moon", "cube", "star", "pentagon")
NAMES = tuple(f"{colour} {shape}" for colour in COLOURS for shape in SHAPES)
KINDS = len(NAMES)
FOUR = tuple(map(NAMES.index, ("red moon", "blue cube", "green star", "yellow pentagon")))
EIGHT = tuple(sorted((*FOUR, *map(NAMES.index, ("red pentagon", "blue moon", "green cube", "yellow star")))))

_GRID = (
    ("top left", "top", "top right"),
    ("left", "center", "right"),
    ("bottom left", "bottom", "bottom right"),
)
PLACES = {
    name: np.array([0.125 + 0.225 * row, 0.3048 * (column - 1)])
    for row, names in enumerate(_GRID)
    for column, name in enumerate(names)
}
CORNERS = ("top left", "top right", "bottom left", "bottom right")
# Each direction bears the name of the place that lies that way from the centre.
DIRECTIONS = {
    name: np.array([row - 1, column - 1]) / math.hypot(row - 1, column - 1)
    for row, names in enumerate(_GRID)
    for column, name in enumerate(names)
    if name != "center"
}
SIDES = {"left": -1, "right": 1}  # the sign of y


def colour_of(block: int) -> int:
    return block // len(SHAPES)


def shape_of(block: int) -> int:
    return block % len(SHAPES)


def blocks_in(layout: np.ndarray) -> list[int]:
    return np.flatnonzero(layout[:, 0]).tolist()


def centres(layout: np.ndarray) -> np.ndarray:
    return layout[:, 1:3]


def length(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def inside(point: np.ndarray, area: np.ndarray) -> bool:
    return bool(area[0, 0] < point[0] < area[1, 0] and area[0, 1] < point[1] < area[1, 1])
