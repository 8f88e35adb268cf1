"""Pictures of still lifes."""

import functools
import itertools
import math
from random import Random
from typing import Any

import numpy as np

from palme_envs.corpus.scenes import StillLife, draw_still_life
from palme_envs.simulation import Light, Simulation, pybullet

SIZE = (96, 64)
_FEWEST_PIXELS, _SCENES_PER_RESET = 12, 200
_PILLAR, _PEAK = ((0.5, 0), (0.5, 1), (0, 1)), ((0.6, 0), (0, 1))
_BALL = tuple((math.sin(angle) / 2, (1 - math.cos(angle)) / 2) for angle in np.linspace(0, math.pi, 6))
# Sides, and the outline as radii at heights.
_OUTLINES = {
    "box": (4, tuple((radius * 2**0.5, z) for radius, z in _PILLAR)),
    "can": (10, _PILLAR),
    "ball": (10, _BALL),
    "cone": (10, _PEAK),
    "pyramid": (4, ((0.75, 0), (0, 1))),
}


@functools.cache
def _mesh(shape: str) -> dict[str, Any]:
    """The outline, turned on a lathe."""
    sides, outline = _OUTLINES[shape]
    vertices, normals = [], []
    for (r0, z0), (r1, z1) in itertools.pairwise(outline):
        for a, b in itertools.pairwise(np.linspace(0, math.tau, sides + 1)):
            for radius, z, angle in (
                (r0, z0, a),
                (r0, z0, b),
                (r1, z1, b),
                (r0, z0, a),
                (r1, z1, b),
                (r1, z1, a),
            ):
                facing = (a + b) / 2 if sides == 4 else angle
                normal = np.array([(z1 - z0) * math.cos(facing), (z1 - z0) * math.sin(facing), r0 - r1])
                vertices.append((radius * math.cos(angle), radius * math.sin(angle), z))
                normals.append((normal / np.linalg.norm(normal)).tolist())
    return {"vertices": vertices, "normals": normals, "indices": list(range(len(vertices)))}


class Studio:
    def __init__(self) -> None:
        self._world, self._taken = Simulation(), 0

    def photograph(
        self, random: Random, tidy: bool = False, fittings: bool = False
    ) -> tuple[StillLife, np.ndarray]:
        """A new still life in which every solid can be seen, and its picture."""
        while True:
            scene = draw_still_life(random, tidy)
            picture, masks = self._picture(scene, random)
            if np.bincount(masks.ravel(), minlength=len(scene.solids) + 1).min() >= _FEWEST_PIXELS:
                return scene, _with_fittings(picture, masks, random) if fittings else picture

    def _picture(self, scene: StillLife, random: Random) -> tuple[np.ndarray, np.ndarray]:
        if (taken := self._taken) % _SCENES_PER_RESET == 0:  # pybullet keeps every shape, and slows down
            self._world.resetSimulation()
        self._taken, bodies = taken + 1, []
        for solid in scene.solids:
            scale = solid.width, solid.width, solid.height
            look = self._world.createVisualShape(
                pybullet.GEOM_MESH, meshScale=scale, rgbaColor=(*solid.rgb, 1), **_mesh(solid.shape)
            )
            turn = pybullet.getQuaternionFromEuler((0, 0, solid.yaw))
            bodies.append(self._world.createMultiBody(0, -1, look, solid.base, turn))
        ambient = random.uniform(0.5, 0.7)
        picture = self._world.photograph(scene.camera, SIZE, Light(scene.light, ambient, 1 - ambient))
        for body in bodies:
            self._world.removeBody(body)
        masks = picture.masks(bodies)
        return np.where(masks[..., None] > 0, picture.rgb, _backdrop(scene, random)), masks


def _backdrop(scene: StillLife, random: Random) -> np.ndarray:
    """The floor, with a wall or furniture in dull colours that no sentence names."""
    backdrop = np.tile(scene.floor, (*SIZE[::-1], 1))
    for _ in range(0 if scene.tidy else random.randint(0, 3)):
        left, top = random.randrange(-40, SIZE[0]), random.randrange(-20, SIZE[1] // 2)
        patch = np.s_[
            max(0, top) : top + random.randint(20, 30), max(0, left) : left + random.randint(40, 140)
        ]
        backdrop[patch] = random.uniform(0.2, 0.9) + np.array([random.uniform(-0.08, 0.08) for _ in range(3)])
    return (255 * backdrop).astype(np.uint8)


def _with_fittings(picture: np.ndarray, solids: np.ndarray, random: Random) -> np.ndarray:
    """Adds shaded lamps, shelves and rails: too large or too thin to be named, and clear of `solids`."""
    picture = picture.copy()
    rows, columns = np.meshgrid(np.arange(SIZE[1]), np.arange(SIZE[0]), indexing="ij")
    for _ in range(random.randint(1, 5)):
        reach = [
            random.uniform(5, 16),
            random.uniform(*random.choice(((0.5, 1.5), (2, 5), (6, 14), (6, 14)))),
        ]
        random.shuffle(reach)
        x = (columns - random.uniform(0, SIZE[0])) / reach[0]
        y = (rows - random.triangular(-5, SIZE[1], 0)) / reach[1]
        x = x / (1 + random.uniform(-0.3, 0.3) * y.clip(-1, 1))
        inside = np.hypot(x, y) < 1 if random.random() < 0.5 else np.maximum(abs(x), abs(y)) < 1
        if not solids[inside].any():
            shading = 1 + random.gauss(0, 0.1) * x[inside] + random.gauss(0, 0.1) * y[inside]
            shading -= random.uniform(0, 0.3) * x[inside] ** 2
            colour = 1 - random.random() ** 2 * 0.8 + np.array([random.gauss(0, 0.03) for _ in range(3)])
            picture[inside] = 255 * (shading[:, None] * colour).clip(0, 1)
    return picture


shared_studio = functools.cache(Studio)
