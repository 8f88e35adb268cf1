"""Still lifes: objects of several shapes on a floor, seen from anywhere."""

import itertools
import math
from random import Random
from typing import NamedTuple

from palme_envs.camera import Camera, Point

COLOURS = {
    "red": (0.85, 0.12, 0.12),
    "orange": (0.98, 0.52, 0.05),
    "yellow": (0.97, 0.92, 0.15),
    "green": (0.15, 0.7, 0.2),
    "cyan": (0.15, 0.88, 0.92),
    "blue": (0.12, 0.22, 0.9),
    "purple": (0.52, 0.14, 0.76),
    "pink": (0.98, 0.58, 0.75),
    "white": (0.97, 0.97, 0.97),
    "black": (0.1, 0.1, 0.1),
    "brown": (0.45, 0.27, 0.12),
    "grey": (0.5, 0.5, 0.5),
}
FLAT, SHAPES = ("box", "can"), ("box", "can", "ball", "cone", "pyramid")
_HIGHEST_TOWER = 4
_APART = 1.45  # widths between the towers of a tidy scene
_CONTRAST = 0.22  # between a tidy scene's floor and each solid, in RGB


class Solid(NamedTuple):
    colour: str
    shape: str
    rgb: Point
    base: Point  # the middle of its underside
    width: float
    height: float
    yaw: float

    @property
    def name(self) -> str:
        return f"{self.colour} {self.shape}"


class StillLife(NamedTuple):
    towers: list[list[Solid]]  # from the picture's left to its right, and each from the floor up
    camera: Camera
    floor: Point
    light: Point
    tidy: bool = False  # easy to see and to talk about

    @property
    def solids(self) -> list[Solid]:
        return [solid for tower in self.towers for solid in tower]


def _spots(count: int, random: Random) -> list[tuple[float, float]]:
    """Scattered, in a row or in a ring. A solid is about one unit wide."""
    layout, turn, reach = random.random(), random.uniform(0, math.tau), random.uniform(2.5, 5.5)
    if layout < 0.15:
        steps = [(n - (count - 1) / 2) * 1.7 for n in range(count)]
        return [(step * math.cos(turn), step * math.sin(turn)) for step in steps]
    if layout < 0.25:
        angles = [turn + math.tau * n / count for n in range(count)]
        return [(reach * math.cos(angle), reach * math.sin(angle)) for angle in angles]
    spots: list[tuple[float, float]] = []
    while len(spots) < count:
        spot = random.uniform(-reach, reach), random.uniform(-reach, reach)
        spots += [spot] * all(math.dist(spot, other) > 1.6 for other in spots)
        reach += 0.01
    return spots


def _tower(colours: list[str], spot: tuple[float, float], random: Random) -> list[Solid]:
    solids, z = [], 0.0
    for colour in colours:
        shape = random.choice(SHAPES if colour == colours[-1] else FLAT)
        width = random.uniform(0.75, 1.25)
        height = width * (1 if shape == "ball" else random.uniform(0.75, 1.3))
        red, green, blue = (min(1.0, max(0.0, part + random.gauss(0, 0.04))) for part in COLOURS[colour])
        base = spot[0] + random.gauss(0, 0.06), spot[1] + random.gauss(0, 0.06), z
        solids.append(
            Solid(colour, shape, (red, green, blue), base, width, height, random.uniform(0, math.tau))
        )
        z += height
    return solids


def _stand_apart(scene: StillLife) -> bool:
    """No tower touches another in the picture."""
    seen = [[scene.camera.project(*solid.base) for solid in tower] for tower in scene.towers]
    pairs = (pair for towers in itertools.combinations(seen, 2) for pair in itertools.product(*towers))
    return all(math.dist(a[:2], b[:2]) * a[2] > _APART for a, b in pairs)


def _floor(random: Random) -> Point:
    shade = random.uniform(0.25, 0.8)
    red, green, blue = (shade + random.uniform(-0.15, 0.15) for _ in range(3))
    return red, green, blue


def draw_still_life(random: Random, tidy: bool = False) -> StillLife:
    """Two to seven solids, each of its own colour. Some may be hidden or out of the picture."""
    if not tidy:
        return _any_still_life(random, (0.1, 0.7))
    scene = next(filter(_stand_apart, (_any_still_life(random, (0.4, 0.75)) for _ in itertools.count())))
    while any(math.dist(scene.floor, solid.rgb) < _CONTRAST for solid in scene.solids):
        scene = scene._replace(floor=_floor(random))
    return scene._replace(tidy=True)


def _any_still_life(random: Random, stacked: tuple[float, float]) -> StillLife:
    piles: list[list[str]] = []
    stacking = random.uniform(*stacked)
    for colour in random.sample(list(COLOURS), random.randint(2, 7)):
        low = [pile for pile in piles if len(pile) < _HIGHEST_TOWER]
        if low and random.random() < stacking:
            random.choice(low).append(colour)
        else:
            piles.append([colour])
    towers = [_tower(*pair, random) for pair in zip(piles, _spots(len(piles), random), strict=True)]

    around, tilt = random.uniform(0, math.tau), math.radians(random.uniform(12, 50))
    distance, view = random.uniform(15, 45), random.uniform(8, 14)  # the second is the picture's height
    x, y, z = random.gauss(0, 0.8), random.gauss(0, 0.8), random.uniform(0.5, 3.5)
    level = distance * math.cos(tilt)
    eye = x + level * math.cos(around), y + level * math.sin(around), z + distance * math.sin(tilt)
    camera = Camera(eye, (x, y, z), math.degrees(2 * math.atan(view / 2 / distance)), 5.0, 70.0)
    towers.sort(key=lambda tower: camera.project(*tower[0].base)[0])
    return StillLife(towers, camera, _floor(random), (random.uniform(-2, 2), random.uniform(-2, 2), 2.5))
