"""Cubes on a table: their geometry, their state vectors, and how scenes are drawn."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.camera import Camera
from palme_envs.tamp.logic import REFERRALS, Goal, Layout, Skill

COLOURS = {
    "red": (0.9, 0.1, 0.1),
    "green": (0.1, 0.75, 0.15),
    "blue": (0.1, 0.2, 0.95),
    "yellow": (1.0, 0.95, 0.1),
    "orange": (1.0, 0.5, 0.0),
    "purple": (0.55, 0.1, 0.8),
    "pink": (1.0, 0.55, 0.75),
    "cyan": (0.1, 0.9, 0.95),
    "white": (1.0, 1.0, 1.0),
    "black": (0.1, 0.1, 0.1),
}
MIN_CUBES, MAX_CUBES, MAX_PILE = 3, 8, 4
STATE_FEATURES = 9  # x, y, z, yaw, size, red, green, blue, held
X_RANGE, Y_RANGE = (0.40, 0.66), (-0.28, 0.28)  # metres from the robot's base
HOME = np.array([0.31, 0.2, 0.29, 0.0])  # behind and above every pile, in view against the bare table
CAMERA = Camera(eye=(1.9, 0.0, 0.95), target=(0.5, 0.0, 0.165), vertical_fov_degrees=18.0)
FRAME_SIZE = (96, 64)
_SIZES_MM = (36, 50)
_PILE_SPACING = 0.12  # leaves room for the open hand on at least one pair of faces
_STACKING_ERROR = 0.004
_NAMES, _PALETTE = list(COLOURS), np.array(list(COLOURS.values()))


class Cube(NamedTuple):
    name: str
    x: float
    y: float
    z: float
    yaw: float
    size: float

    @property
    def colour(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def top(self) -> float:
        return self.z + self.size / 2

    def distance(self, other: Cube) -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def on_table(self, x: float, y: float) -> Cube:
        return self._replace(x=x, y=y, z=self.size / 2)

    def on(self, below: Cube, dx: float = 0.0, dy: float = 0.0) -> Cube:
        return self._replace(x=below.x + dx, y=below.y + dy, z=below.top + self.size / 2)

    def overlap_in_view(self, other: Cube) -> float:
        """Roughly how many metres of one hide the other from the camera; negative for a gap."""
        right, up, depth = CAMERA.project(self.x, self.y, self.z)
        other_right, other_up, _ = CAMERA.project(other.x, other.y, other.z)
        size = (self.size + other.size) / 2
        width = size * math.sqrt(2)
        height = size * math.cos(CAMERA.tilt) + width * math.sin(CAMERA.tilt)
        return min(width - abs(right - other_right) * depth, height - abs(up - other_up) * depth)


@dataclass(frozen=True)
class Scene:
    cubes: tuple[Cube, ...]
    held: str | None = None

    def __getitem__(self, name: str) -> Cube:
        return next(cube for cube in self.cubes if cube.name == name)

    @property
    def alike(self) -> bool:
        """Whether cubes share a colour, so that only referrals tell them apart."""
        return any(cube.name != cube.colour for cube in self.cubes)

    @property
    def referrals(self) -> dict[str, str]:
        """Each name's referral: `obj_j` is row j of the state, and number j in the masks."""
        return {cube.name: referral for cube, referral in zip(self.cubes, REFERRALS, strict=False)}

    def name_of(self, name: str) -> str:
        """The name of the cube that a referral means. Any other name stays as it is."""
        return next((cube for cube, referral in self.referrals.items() if referral == name), name)

    def resolved(self, skill: Skill) -> Skill:
        return Skill(skill.verb, self.name_of(skill.name))

    def spoken(self, goal: Goal) -> Goal:
        """The goal as it can be asked for."""
        names = self.referrals if self.alike else {}
        return Goal(names.get(goal.cube, goal.cube), goal.onto and names.get(goal.onto, goal.onto))

    def resting(self, besides: str | None = None) -> list[Cube]:
        return [cube for cube in self.cubes if cube.name not in (self.held, besides)]

    def with_cube(self, moved: Cube, held: str | None = None) -> Scene:
        return Scene(tuple(moved if cube.name == moved.name else cube for cube in self.cubes), held)

    @cached_property
    def layout(self) -> Layout:
        """Piles from the camera's left to its right."""
        piles: list[list[Cube]] = []
        for cube in sorted(self.resting(), key=lambda cube: cube.z):
            pile = next((pile for pile in piles if _rests_on(cube, pile[-1])), None)
            if pile is None:
                piles.append([cube])
            else:
                pile.append(cube)
        piles.sort(key=lambda pile: pile[0].y)
        return Layout(tuple(tuple(cube.name for cube in pile) for pile in piles), self.held)

    def to_state(self) -> np.ndarray:
        """One row a cube; unused rows are zero."""
        state = np.zeros((MAX_CUBES, STATE_FEATURES), np.float32)
        state[: len(self.cubes)] = [(*c[1:], *COLOURS[c.colour], c.name == self.held) for c in self.cubes]
        return state

    @classmethod
    def from_state(cls, state: np.ndarray) -> Scene:
        rows = state[state[:, 4] > 0]
        names = _names(_NAMES[i] for i in np.abs(rows[:, None, 5:8] - _PALETTE).sum(-1).argmin(-1))
        held = next((name for name, flag in zip(names, rows[:, 8], strict=True) if flag), None)
        return cls(tuple(Cube(name, *row[:5]) for name, row in zip(names, rows.tolist(), strict=True)), held)


def _names(colours: Iterable[str]) -> list[str]:
    """`red`, then `red 2`."""
    listed = list(colours)
    counts = (listed[: index + 1].count(colour) for index, colour in enumerate(listed))
    return [colour if n == 1 else f"{colour} {n}" for colour, n in zip(listed, counts, strict=True)]


def _rests_on(cube: Cube, below: Cube) -> bool:
    return cube.distance(below) < below.size * 0.6 and abs(cube.z - cube.size / 2 - below.top) < 0.008


def clearance(pile: Sequence[Cube], others: Sequence[Cube]) -> float:
    """Not negative where the hand fits beside the pile and it neither hides nor is hidden by `others`."""
    room = min((pile[0].distance(other) - _PILE_SPACING for other in others), default=0.0)
    if room < 0:
        return room - 1  # a collision is worse than any overlap in view
    return min((-cube.overlap_in_view(other) for cube in pile for other in others), default=0.0)


def stacked(cube: Cube, below: Cube, random: Random) -> Cube:
    return cube.on(below, *(random.uniform(-_STACKING_ERROR, _STACKING_ERROR) for _ in range(2)))


def _place_pile(cubes: list[Cube], others: list[Cube], random: Random) -> list[Cube] | None:
    for _ in range(30):
        pile = [cubes[0].on_table(random.uniform(*X_RANGE), random.uniform(*Y_RANGE))]
        for cube in cubes[1:]:
            pile.append(stacked(cube, pile[-1], random))
        if clearance(pile, others) >= 0:
            return pile
    return None


def draw_scene(random: Random, count: int, alike: bool = False) -> Scene:
    """Piles that do not hide each other. Colours all differ, or with `alike` each comes twice or more."""
    piles: list[list[Cube]] = []
    for name in random.sample(_NAMES, count):
        if not piles or len(piles[-1]) == MAX_PILE or random.random() < 0.45:
            piles.append([])
        yaw = random.uniform(-math.pi / 4, math.pi / 4)
        piles[-1].append(Cube(name, 0.0, 0.0, 0.0, yaw, random.randint(*_SIZES_MM) / 1000))
    cubes: list[Cube] = []
    while len(cubes) < count:
        cubes = []
        for pile in piles:
            cubes += _place_pile(pile, cubes, random) or []
    random.shuffle(cubes)  # so that the order of state rows says nothing about the piles
    if alike:
        colours = [cubes[index % (count // 2)].name for index in range(count)]
        names = _names(random.sample(colours, count))
        cubes = [cube._replace(name=name) for cube, name in zip(cubes, names, strict=True)]
    return Scene(tuple(cubes))
