"""What goes wrong: grips that slip, wheels that stall, and a person who interferes."""

from random import Random

import numpy as np

from palme_envs.effector import OPEN
from palme_envs.kitchen.logic import OPEN as OPEN_DRAWER
from palme_envs.kitchen.logic import Goal, direct_plan
from palme_envs.kitchen.room import HOME
from palme_envs.kitchen.scene import Scene

_SLIPS_AFTER = 0.015  # metres that the hand has moved with its grip
_STALLS_AFTER = (2, 4)  # actions


class Failures:
    """Each grip slips, and each drive stalls, with one chance. It acts on commands, so on any policy's."""

    def __init__(self, chance: float, random: Random) -> None:
        self._chance, self._random = chance, random
        self._closed = False
        self._slips_from: np.ndarray | None = None
        self._steps_left: float | None = None  # of this drive

    def applied_to(self, action: np.ndarray, hand: np.ndarray) -> np.ndarray:
        action = action.copy()
        if action[4] < 0 and not self._closed and self._random.random() < self._chance:
            self._slips_from = hand[:3]
        if self._slips_from is not None and np.linalg.norm(hand[:3] - self._slips_from) > _SLIPS_AFTER:
            action[4] = OPEN
        if action[4] > 0:
            self._slips_from = None
        self._closed = action[4] < 0 if action[4] else self._closed

        if not action[5:].any():  # a pause frees stalled wheels
            self._steps_left = None
            return action
        if self._steps_left is None:
            stalls = self._random.random() < self._chance
            self._steps_left = self._random.randint(*_STALLS_AFTER) if stalls else np.inf
        self._steps_left -= 1
        action[5:] *= self._steps_left >= 0
        return action


class Person:
    """Once an episode, takes a thing from the gripper and puts it back, or shuts the drawer again."""

    def __init__(self, scene: Scene, goal: Goal | None, random: Random) -> None:
        skills = [skill for skill, _ in direct_plan(scene, goal)] if goal else []
        self._shuts = any(skill.verb == OPEN_DRAWER for skill in skills) and random.random() < 0.5
        self._spares = random.randrange(len(goal.wishes)) if goal else 0  # things carried in peace
        self._wait = random.choice((0, 0, 4, 6))  # actions with the hand at home
        self._before, self._carried = scene, set[str]()

    def interfere(self, scene: Scene, hand: np.ndarray) -> tuple[Scene, str] | None:
        at_home = np.abs(hand - HOME).max() < 0.01
        if at_home and not scene.held:
            self._before = scene
        if self._shuts:
            is_clear = scene.is_open and at_home and not scene.held
            return (scene.with_drawer(0), "someone shuts the drawer") if is_clear else None
        if not (at_home and scene.held):
            return None
        self._carried.add(scene.held)
        if len(self._carried) <= self._spares:
            return None
        self._wait -= 1
        if self._wait >= 0:
            return None
        put_back = scene.with_thing(scene.held, self._before.things[scene.held])
        return put_back, f"someone takes the {scene.held} and puts it back"
