"""Frames for the detector: varied shapes, shading, colours and backgrounds, and often an arm in the way."""

import functools
from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.language_table import board, practice
from palme_envs.language_table.layouts import draw_blocks, draw_point, draw_start
from palme_envs.language_table.physics import poses_of
from palme_envs.language_table.renderer import LIGHT, Renderer, Sprite, compose
from palme_envs.language_table.shapes import outline, prism

_VARIANTS = 16  # of each shape
_ARM_POSES = 768
_BEYOND_REACH = board.WORKSPACE + np.array([[-0.04, -0.05], [0.0, 0.05]])
_LEAST_SEEN = 0.2  # of a block, for it to count as in sight
_COLOURS = np.array(list(board.COLOURS.values()))


class Frame(NamedTuple):
    rgb: np.ndarray
    layout: np.ndarray
    in_sight: np.ndarray


class Studio:
    def __init__(self, size: tuple[int, int], scenes_kept: int) -> None:
        self._renderer = Renderer(size=size)
        random = Random("shapes")
        self._bodies = [
            [self._variant(shape, random) for _ in range(_VARIANTS)] for shape in range(len(board.SHAPES))
        ]
        self._scene = functools.lru_cache(scenes_kept)(self._draw_scene)
        self._robot = functools.cache(self._draw_robot)

    def frame(self, scene: str, random: Random) -> Frame:
        """A scene's blocks keep their shapes and places. All else is drawn anew."""
        shapes, white_blocks = self._scene(scene)
        colours = [random.sample(range(len(_COLOURS)), len(_COLOURS)) for _ in board.SHAPES]
        noise = np.random.default_rng(random.getrandbits(64))
        variety = random.choice((0.0, 0.03, 0.08))
        gain = np.exp(noise.normal(0, variety) + noise.normal(0, variety / 2, 3))
        layout, blocks = np.zeros_like(shapes), {}
        for old, sprite in white_blocks.items():
            colour = colours[board.shape_of(old)][board.colour_of(old)]
            block = colour * len(board.SHAPES) + board.shape_of(old)
            layout[block], blocks[block] = (
                shapes[old],
                sprite.tinted(_COLOURS[colour] * gain + noise.normal(0, variety / 2, 3)),
            )
        robot = self._robot(random.randrange(_ARM_POSES))[: random.choice((1, 2))]
        background = self._renderer.background
        if variety:
            levels = np.arange(256) * random.uniform(0.7, 1.2) + random.uniform(-15, 25)
            background = levels.clip(0, 255).astype(np.uint8).take(background)
        shades = (part.tinted(gain * random.uniform(0.75, 1.1)) if variety else part for part in robot)
        rgb, depth = compose(background, [*blocks.values(), *shades])
        in_sight = np.zeros(board.KINDS, bool)
        for block, sprite in blocks.items():
            whole = max(len(sprite.pixels), rgb.size / 700)  # for a block at the frame's edge
            in_sight[block] = (sprite.depth <= depth[sprite.pixels]).sum() > _LEAST_SEEN * whole
        return Frame(rgb, layout, in_sight)

    def _variant(self, shape: int, random: Random) -> int:
        corners = outline(shape, random.uniform(0.04, 0.16), random.uniform(0.5, 0.68)) * random.uniform(
            0.97, 1.03
        )
        mesh = prism(corners, bevel=random.uniform(0.001, 0.004))
        normals = np.array(mesh["normals"]) + random.uniform(0, 0.8) * np.array(mesh["vertices"]) * (
            40,
            40,
            8,
        )
        normals += np.random.default_rng(random.getrandbits(64)).normal(
            0, random.uniform(0, 0.3), normals.shape
        )
        return self._renderer.add_body(
            mesh | {"normals": (normals / np.linalg.norm(normals, axis=1)[:, None]).tolist()}
        )

    def _draw_scene(self, name: str) -> tuple[np.ndarray, dict[int, Sprite]]:
        random = Random(name)
        wide = random.random() < 0.3
        layout = (
            draw_start(draw_blocks("any", random), random, _BEYOND_REACH)[0]
            if wide
            else practice.any_layout(random)
        )
        light = LIGHT._replace(
            direction=(random.gauss(-5, 30), random.gauss(-40, 30), 200), ambient=random.uniform(0.5, 0.65)
        )
        sprites = {}
        for block, pose in poses_of(layout).items():
            shape = board.shape_of(block)
            body = (
                random.choice(self._bodies[shape]) if random.random() < 0.7 else self._renderer.shapes[shape]
            )
            sprites[block] = self._renderer.block(body, pose, light)
        return layout, sprites

    def _draw_robot(self, number: int) -> tuple[Sprite, Sprite]:
        pusher = draw_point(Random(f"arm {number}"), board.WORKSPACE if number % 2 else board.START_AREA)
        return self._renderer.rod(pusher), self._renderer.arm(pusher)
