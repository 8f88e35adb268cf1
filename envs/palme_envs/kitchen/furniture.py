"""The kitchen's fixed parts, its drawer and its things, as pybullet bodies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from palme_envs.arm_world import DENSITY, add_fixed_box
from palme_envs.kitchen.room import BIN, DRAWER, FLOOR, HANDLE, PLACES, SURFACES, TRAVEL, USER
from palme_envs.kitchen.things import THINGS, Colour
from palme_envs.poses import Placement
from palme_envs.simulation import Simulation, pybullet

Span = tuple[float, float]
_DARK, _CABINET, _SHIRT, _SKIN = (0.2, 0.2, 0.22), (0.42, 0.3, 0.22), (0.25, 0.3, 0.5), (0.75, 0.58, 0.46)
_DRAWER_FRICTION = 3.0  # newtons


class _Box(NamedTuple):
    """In the frame of its place's station."""

    xs: Span
    half_width: float
    zs: Span
    colour: Colour
    y: float = 0.0

    @property
    def half_extents(self) -> tuple[float, float, float]:
        return (self.xs[1] - self.xs[0]) / 2, self.half_width, (self.zs[1] - self.zs[0]) / 2

    @property
    def centre(self) -> tuple[float, float, float]:
        return sum(self.xs) / 2, self.y, sum(self.zs) / 2


def _tub(xs: Span, half_width: float, zs: Span, colour: Colour, walls: Colour) -> list[_Box]:
    sides = [_Box(xs, 0.005, zs, walls, y) for y in (-half_width, half_width)]
    ends = [_Box((x - 0.005, x + 0.005), half_width, zs, walls) for x in xs]
    return [_Box(xs, half_width, (zs[0] - 0.02, zs[0]), colour), *sides, *ends]


_FIXED = {
    **{name: [_Box((0.33, 1.0), 0.45, (FLOOR, 0), PLACES[name].colour)] for name in SURFACES},
    DRAWER: [_Box((0.655, 1.1), 0.4, (0, 0.02), _CABINET), _Box((0.655, 1.1), 0.4, (FLOOR, -0.13), _CABINET)]
    + [_Box((0.655, 1.1), 0.035, (-0.13, 0), _CABINET, y) for y in (-0.365, 0.365)],
    BIN: [
        *_tub((0.36, 0.74), 0.32, (PLACES[BIN].height, -0.02), PLACES[BIN].colour, _DARK),
        _Box((0.36, 0.74), 0.32, (FLOOR, -0.12), _DARK),
    ],
    USER: [  # with a tray
        _Box((0.35, 0.68), 0.3, (-0.02, 0), PLACES[USER].colour),
        *(_Box((0.55, 0.9), 0.03, (-0.06, 0.01), _SKIN, y) for y in (-0.33, 0.33)),
        *(_Box((0.85, 0.97), 0.05, (-0.06, 0.5), _SHIRT, y) for y in (-0.3, 0.3)),
        _Box((0.82, 1.02), 0.25, (-0.1, 0.52), _SHIRT),
        *(_Box((0.84, 1.0), 0.1, (FLOOR, -0.1), _DARK, y) for y in (-0.13, 0.13)),
        _Box((0.83, 1.01), 0.09, (0.54, 0.77), _SKIN),
    ],
}
_SLIDING = [
    *_tub((0.675, 0.96), 0.315, (PLACES[DRAWER].height, -0.045), PLACES[DRAWER].colour, _CABINET),
    _Box((0.65, 0.67), 0.325, (-0.12, -0.004), _CABINET),
    _Box((HANDLE[0] - 0.02, 0.65), 0.012, (HANDLE[2] - 0.015, HANDLE[2] + 0.015), (0.85, 0.85, 0.85)),
]


def pose_of(at: Placement) -> tuple[Sequence[float], Sequence[float]]:
    return at[:3], pybullet.getQuaternionFromEuler((0, 0, at[3]))


def add_room(simulation: Simulation) -> None:
    add_fixed_box(simulation, (5, 5, 0.02), (0, 0, FLOOR - 0.02), (0.6, 0.6, 0.54))
    for name, boxes in _FIXED.items():
        station = PLACES[name].station
        for box in boxes:  # stations face along the room's axes
            ahead, sideways, up = box.half_extents
            extents = (sideways, ahead, up) if round(np.sin(station.yaw)) else box.half_extents
            add_fixed_box(simulation, extents, station.world(*box.centre)[:3], box.colour)


def _with_links(
    simulation: Simulation,
    mass: float,
    shape: int,
    look: int,
    at: Placement,
    links: Sequence[tuple[float, int, int, Sequence[float], int, int]],
) -> int:
    """Each link is a mass, a shape, a look, an offset, its parent's number (0 is the base) and a joint."""
    masses, shapes, looks, offsets, parents, joints = ([link[i] for link in links] for i in range(6))
    upright, zero = [(0, 0, 0, 1)] * len(links), [(0, 0, 0)] * len(links)
    return simulation.createMultiBody(
        *(mass, shape, look, *pose_of(at), (0, 0, 0), (0, 0, 0, 1)),
        *(masses, shapes, looks, offsets, upright, zero, upright, parents, joints, [(-1, 0, 0)] * len(links)),
    )


def _box_look(simulation: Simulation, half_extents: Sequence[float], colour: Colour) -> int:
    return simulation.createVisualShape(pybullet.GEOM_BOX, halfExtents=half_extents, rgbaColor=(*colour, 1))


def add_drawer(simulation: Simulation) -> int:
    """Its joint 0 slides out."""
    links = [(1.0, -1, -1, (0.0, 0.0, 0.0), 0, pybullet.JOINT_PRISMATIC)]
    for box in _SLIDING:
        shape = simulation.createCollisionShape(pybullet.GEOM_BOX, halfExtents=box.half_extents)
        look = _box_look(simulation, box.half_extents, box.colour)
        links.append((0.05, shape, look, box.centre, 1, pybullet.JOINT_FIXED))
    body = _with_links(simulation, 0, -1, -1, PLACES[DRAWER].station.world(0, 0, 0), links)
    simulation.changeDynamics(body, 0, jointLowerLimit=0, jointUpperLimit=TRAVEL)
    for link in range(1, len(links)):
        simulation.changeDynamics(body, link, lateralFriction=1)
    simulation.setJointMotorControl2(body, 0, pybullet.VELOCITY_CONTROL, force=_DRAWER_FRICTION)
    return body


def add_thing(simulation: Simulation, name: str, at: Placement) -> int:
    thing = THINGS[name]
    half = np.array(thing.size) / 2

    def look(half: np.ndarray, colour: Colour) -> int:
        if thing.shape == "box":
            return _box_look(simulation, half.tolist(), colour)
        geometry = pybullet.GEOM_SPHERE if thing.shape == "ball" else pybullet.GEOM_CYLINDER
        return simulation.createVisualShape(geometry, half[0], length=2 * half[2], rgbaColor=(*colour, 1))

    top = (
        [(0.0, -1, look(half * (0.6, 0.6, 0.05), thing.top), (0, 0, half[2]), 0, pybullet.JOINT_FIXED)]
        if thing.top
        else []
    )
    shape = simulation.createCollisionShape(pybullet.GEOM_BOX, halfExtents=half.tolist())
    body = _with_links(simulation, DENSITY * np.prod(thing.size), shape, look(half, thing.colour), at, top)
    simulation.changeDynamics(body, -1, lateralFriction=1.0, frictionAnchor=1)
    return body
