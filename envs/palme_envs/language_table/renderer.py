"""Frames of the board. Each body is drawn alone in a window of its own size, and only when it has moved."""

import functools
import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pybullet_data

from palme_envs.camera import Camera
from palme_envs.language_table import board
from palme_envs.language_table.physics import Point, Pose
from palme_envs.language_table.shapes import outline, prism, ring
from palme_envs.language_table.xarm import XArm
from palme_envs.simulation import Light, Picture, Simulation, Window, pybullet

LIGHT = Light((-5.0, -40.0, 200.0), 0.6, 0.35, 0.05)  # TinyRenderer's default, which upstream uses
_PARKED = (50, 0, 0), (0, 0, 0, 1)
_BLOCK_RADIUS = 0.034  # of a sphere that holds any block
_COLOURS = tuple(board.COLOURS.values())


class Sprite(NamedTuple):
    """The pixels that one body covers."""

    pixels: np.ndarray  # indices into the flattened frame
    rgb: np.ndarray
    depth: np.ndarray

    def tinted(self, colour: Iterable[float]) -> Sprite:
        return self._replace(rgb=(self.rgb * np.array(colour, np.float32)).clip(0, 255).astype(np.uint8))


def compose(background: np.ndarray, sprites: Iterable[Sprite]) -> tuple[np.ndarray, np.ndarray]:
    """The frame, and the depth at each of its flattened pixels."""
    frame = background.copy()
    whole_pixels, depth = frame.reshape(-1).view("V3"), np.full(frame.size // 3, np.inf, np.float32)
    for sprite in sprites:
        in_front = sprite.depth < depth[sprite.pixels]
        pixels = sprite.pixels[in_front]
        whole_pixels[pixels], depth[pixels] = (
            sprite.rgb.reshape(-1).view("V3")[in_front],
            sprite.depth[in_front],
        )
    return frame, depth


class Renderer:
    def __init__(self, camera: Camera = board.CAMERA, size: tuple[int, int] = board.FRAME_SIZE) -> None:
        self._camera, self._size = camera, size
        self._projection = camera.matrix(size)
        self._world, self._lock = Simulation(), threading.Lock()
        self.background = self._draw_background()
        self.shapes = [self.add_body(prism(outline(shape))) for shape in range(len(board.SHAPES))]
        self._rod = self.add_body(prism(ring([board.PUSHER_RADIUS] * 10), board.PUSHER_LENGTH, 0.0))
        self._block = functools.lru_cache(256)(self._draw_block)

    def frame(self, poses: Mapping[int, Pose], pusher: Point, arm: bool = False) -> np.ndarray:
        with self._lock:
            # Rounded far below a pixel, so that a block which only trembles is not drawn again.
            sprites = [
                self._block(
                    block, round(x * 5e3), round(y * 5e3), round(z * 1e3), *(round(q * 200) for q in turn)
                )
                for block, ((x, y, z), turn) in sorted(poses.items())
            ]
            sprites += [self.rod(pusher), *([self.arm(pusher)] if arm else [])]
        return compose(self.background, sprites)[0]

    def add_body(self, mesh: Mapping[str, list]) -> int:
        look = self._world.createVisualShape(pybullet.GEOM_MESH, **mesh, rgbaColor=(1, 1, 1, 1))
        return self._world.createMultiBody(0, -1, look, *_PARKED, useMaximalCoordinates=True)

    def block(self, body: int, pose: Pose, light: Light = LIGHT) -> Sprite:
        """A white block."""
        x, y, z = pose[0]
        return self._sprite(
            body, pose, self._window([(x, y, z + board.BLOCK_HEIGHT / 2, 1)], _BLOCK_RADIUS), light
        )

    def rod(self, pusher: Point) -> Sprite:
        ends = [(*pusher, board.PUSHER_CLEARANCE + height, 1) for height in (0, board.PUSHER_LENGTH)]
        window = self._window(ends, 1.1 * board.PUSHER_RADIUS)
        return self._sprite(self._rod, (ends[0][:3], _PARKED[1]), window, LIGHT).tinted((0.5, 0.5, 0.5))

    def arm(self, pusher: Point) -> Sprite:
        self._arm.hold_rod_at(pusher)
        return self._cut_out(self._arm.world.photograph(self._camera, self._size, LIGHT), 0, 0)

    @functools.cached_property
    def _arm(self) -> XArm:
        return XArm()

    def _draw_block(self, block: int, x: int, y: int, z: int, *turn: int) -> Sprite:
        pose = (x / 5e3, y / 5e3, z / 1e3), tuple(q / math.hypot(*turn) for q in turn)
        return self.block(self.shapes[board.shape_of(block)], pose).tinted(_COLOURS[board.colour_of(block)])

    def _window(self, centres: Sequence[tuple[float, ...]], radius: float) -> Window | None:
        """The part of the frame that holds spheres at `centres`, or None if that is empty."""
        (width, height), columns, rows = self._size, list[float](), list[float]()
        for column, row, depth in (centres @ self._projection.T).tolist():
            if depth < 2 * radius:
                return None
            # A sphere near the frame's edge looks up to a fifth wider.
            margin = 1.2 * radius * self._camera.focal_length(height) + depth
            columns += (column - margin) / depth, (column + margin) / depth
            rows += (row - margin) / depth, (row + margin) / depth
        left, top = max(0, int(min(columns))), max(0, int(min(rows)))
        right, bottom = min(width, int(max(columns)) + 1), min(height, int(max(rows)) + 1)
        return (left, top, right - left, bottom - top) if left < right and top < bottom else None

    def _sprite(self, body: int, pose: Pose, window: Window | None, light: Light) -> Sprite:
        if window is None:
            return Sprite(np.zeros(0, int), np.zeros((0, 3), np.uint8), np.zeros(0, np.float32))
        self._world.resetBasePositionAndOrientation(body, *pose)
        picture = self._world.photograph(self._camera, self._size, light, window)
        self._world.resetBasePositionAndOrientation(body, *_PARKED)
        return self._cut_out(picture, *window[:2])

    def _cut_out(self, picture: Picture, left: int, top: int) -> Sprite:
        rows, columns = covered = np.nonzero(picture.bodies >= 0)
        return Sprite(
            (rows + top) * self._size[0] + columns + left, picture.rgb[covered], picture.depth[covered]
        )

    def _draw_background(self) -> np.ndarray:
        world = self._world
        world.loadURDF(str(Path(pybullet_data.getDataPath()) / "plane.urdf"), (0, 0, -0.001))
        half_extents = (*np.divide(board.BOARD_SIZE, 2), 1e-5)
        look = world.createVisualShape(
            pybullet.GEOM_BOX, halfExtents=half_extents, rgbaColor=(0.2, 0.2, 0.2, 1)
        )
        world.createMultiBody(0, -1, look, (*board.BOARD_CENTRE, 0))
        background = world.photograph(self._camera, self._size, LIGHT).rgb
        world.resetSimulation()
        return background


shared_renderer = functools.lru_cache(maxsize=4)(
    Renderer
)  # frames depend on poses alone, so all may share one
