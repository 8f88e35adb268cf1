"""Where the robot, the drawer and every thing is."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from random import Random

import numpy as np

from palme_envs.kitchen.room import BIN, DRAWER, HOME, OPEN_FROM, PLACES, REACH, SHUT_UP_TO, TRAVEL, USER
from palme_envs.kitchen.things import THINGS
from palme_envs.poses import Placement, Pose

STATE_SHAPE = (len(THINGS) + 2, 6)
_GRIP_DEPTH = 0.02  # below a tall thing's top
_HAND_ROOM = (0.13, 0.15)  # between two things, either ahead or sideways
_AT_STATION = (0.03, 0.06)  # metres and radians


def grip_height(name: str) -> float:
    """Of the fingertips above the thing's centre."""
    return max(0.0, THINGS[name].size[2] / 2 - _GRIP_DEPTH)


@dataclass(frozen=True)
class Scene:
    things: Mapping[str, Placement]
    base: Pose = PLACES[USER].station
    drawer: float = 0.0
    held: str | None = None

    @cached_property
    def here(self) -> str | None:
        """The place that the robot stands at; None between places."""
        for name, place in PLACES.items():
            x, y, _, yaw = place.station.local(self.base.x, self.base.y, 0, self.base.yaw)
            if math.hypot(x, y) < _AT_STATION[0] and abs(yaw) < _AT_STATION[1]:
                return name
        return None

    @cached_property
    def places(self) -> dict[str, str | None]:
        """Each thing's place; None in the gripper or on the floor."""
        return {name: None if name == self.held else _place_of(at) for name, at in self.things.items()}

    @property
    def is_open(self) -> bool:
        return self.drawer >= OPEN_FROM

    @property
    def is_shut(self) -> bool:
        return self.drawer <= SHUT_UP_TO

    def at(self, place: str | None) -> list[str]:
        return [name for name in THINGS if place and self.places.get(name) == place]

    def in_view(self) -> list[str]:
        return [] if self.here == DRAWER and not self.is_open else self.at(self.here)

    def can_be_reached(self, name: str) -> bool:
        """From its own place's station, with the drawer open."""
        place = self.places.get(name)
        if place is None or place == BIN:
            return False
        return place == DRAWER or PLACES[place].station.local(*self.things[name])[0] < REACH

    def free_spot(self, name: str, place: str, random: Random | None = None) -> Placement | None:
        """Where the thing could stand with room for the hand: at random, or else packed closely."""
        area, shift = PLACES[place], (TRAVEL - self.drawer) * (place == DRAWER)
        others = [area.station.local(*self.things[other]) for other in self.at(place) if other != name]
        (near, far), half = area.xs, area.half_width
        spots = (
            (
                (random.uniform(near, far), random.uniform(-half, half), random.uniform(-0.3, 0.3))
                for _ in range(200)
            )
            if random
            else ((x, half * step / 10, 0.0) for step in range(-10, 11) for x in (far, near))
        )
        z = area.height + THINGS[name].size[2] / 2
        free = (
            area.station.world(x + shift, y, z, yaw) for x, y, yaw in spots if _has_room(x + shift, y, others)
        )
        return next(free, None)

    def with_thing(self, name: str, at: Placement) -> Scene:
        return replace(self, things={**self.things, name: at}, held=None if self.held == name else self.held)

    def swapped(self, name: str, other: str) -> Scene:
        """`other` is where `name` was, which is gone."""
        things = dict(self.things)
        x, y, z, yaw = things.pop(name)
        things[other] = x, y, z + (THINGS[other].size[2] - THINGS[name].size[2]) / 2, yaw
        scene = replace(self, things=things)
        return scene.holding(other) if self.held in (name, other) else scene

    def holding(self, name: str) -> Scene:
        x, y, z, yaw = HOME.tolist()
        return replace(self.with_thing(name, self.base.world(x, y, z - grip_height(name), yaw)), held=name)

    def with_base(self, base: Pose) -> Scene:
        moved = replace(self, base=base)
        return moved.holding(self.held) if self.held else moved

    def with_drawer(self, opening: float) -> Scene:
        """Its contents go along."""
        station, things = PLACES[DRAWER].station, dict(self.things)
        for name in self.at(DRAWER):
            x, *rest = station.local(*things[name])
            things[name] = station.world(x + self.drawer - opening, *rest)
        return replace(self, things=things, drawer=opening)

    def to_state(self) -> np.ndarray:
        """A row for each kind of thing (x, y, z, yaw, present, held), then the base's and the drawer's."""
        rows = [(*self.things[n], 1, n == self.held) if n in self.things else (0,) * 6 for n in THINGS]
        x, y, yaw = self.base
        return np.array([*rows, (x, y, 0, yaw, 1, 0), (self.drawer, 0, 0, 0, 1, 0)], np.float32)

    @classmethod
    def from_state(cls, state: np.ndarray) -> Scene:
        *rows, base, drawer = state.tolist()
        present = {name: row for name, row in zip(THINGS, rows, strict=True) if row[4]}
        held = next((name for name, row in present.items() if row[5]), None)
        things = {name: tuple(row[:4]) for name, row in present.items()}
        return cls(things, Pose(base[0], base[1], base[3]), drawer[0], held)


def _has_room(x: float, y: float, others: Iterable[Placement]) -> bool:
    return all(abs(x - other[0]) > _HAND_ROOM[0] or abs(y - other[1]) > _HAND_ROOM[1] for other in others)


@lru_cache(maxsize=1024)  # most things stay where they are from one scene to the next
def _place_of(at: Placement) -> str | None:
    for name, place in PLACES.items():
        x, y, z, _ = place.station.local(*at)
        if 0.33 < x < 1.0 and abs(y) < place.half_width + 0.12 and 0 < z - place.height < 0.1:
            return name
    return None
