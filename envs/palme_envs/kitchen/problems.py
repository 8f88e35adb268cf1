"""A seed's kitchen and goal."""

from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.kitchen.logic import DESTINATIONS, MOST_WISHES, Goal, Wish, direct_plan
from palme_envs.kitchen.room import DRAWER, OUT_OF_REACH, PLACES, SURFACES, USER
from palme_envs.kitchen.scene import Scene
from palme_envs.kitchen.things import THINGS, WANTS

TASKS = ("fetch", "drawer", "multi", "free")
FEWEST_STEPS = 10  # of `multi`, for a robot that need not search
_WANTS = (None, *WANTS)
GOAL_SIZES = [len(_WANTS), len(DESTINATIONS)] * MOST_WISHES + [2]
_CATEGORIES = [want for want in WANTS if want not in THINGS]


class Problem(NamedTuple):
    scene: Scene
    goal: Goal | None


def beyond_reach(name: str, place: str, random: Random) -> tuple[float, float, float, float]:
    x, y = random.uniform(*OUT_OF_REACH), random.uniform(-0.2, 0.2)
    return PLACES[place].station.world(x, y, THINGS[name].size[2] / 2, random.uniform(-0.3, 0.3))


def draw_scene(random: Random) -> Scene:
    """Ten to thirteen things: one or two in the drawer, up to two out of reach, the rest on the surfaces."""
    names = random.sample(list(THINGS), len(THINGS))
    scene = Scene({})
    for place in [DRAWER] * random.randint(1, 2) + [*SURFACES] * 3:
        name = names.pop()
        if (spot := scene.free_spot(name, place, random)) is None:
            return draw_scene(random)
        scene = scene.with_thing(name, spot)
    for place in random.sample(SURFACES, random.randint(0, 2)):
        name = names.pop()
        scene = scene.with_thing(name, beyond_reach(name, place, random))
    return scene


def _any_want(scene: Scene, random: Random) -> str:
    kinds = list(scene.things), _CATEGORIES, ["sponge"]
    return random.choice(random.choices(kinds, (9, 9, 2))[0])


def _fetch(scene: Scene, random: Random) -> Goal | None:
    want = _any_want(scene, random)
    places = [scene.places[name] for name in WANTS[want] if scene.can_be_reached(name)]
    return Goal((Wish(want),)) if set(places) & set(SURFACES) else None


def _from_drawer(scene: Scene, random: Random) -> Problem | None:
    """Only by category: with the name, a planner could take the thing without looking."""
    hidden = random.choice(scene.at(DRAWER))
    if (want := THINGS[hidden].category) not in WANTS:
        return None
    spare = [name for name in THINGS if name not in scene.things and name not in WANTS[want]]
    rivals = [name for name in scene.things if name in WANTS[want] and name != hidden]
    if len(spare) < len(rivals):
        return None
    for rival, name in zip(rivals, random.sample(spare, len(rivals)), strict=True):
        scene = scene.swapped(rival, name)
    return Problem(scene, Goal((Wish(want),)))


def _several(scene: Scene, random: Random) -> Goal | None:
    wants = [_any_want(scene, random) for _ in range(random.randint(2, MOST_WISHES))]
    if len({THINGS[WANTS[want][0]].category for want in wants}) < len(wants):
        return None  # one thing could meet two wishes
    wishes = [Wish(w, random.choices(DESTINATIONS, (4, 3, 2))[0] if w in THINGS else USER) for w in wants]
    goal = Goal(tuple(wishes), shut_drawer=random.random() < 0.4)
    if len(goal.pending(scene)) < len(wishes) or not goal.has_room_in(scene):
        return None
    steps = list(direct_plan(scene, goal))
    opens = any(later.is_open for _, later in steps)
    fits = len(steps) >= FEWEST_STEPS and goal.holds_in(steps[-1][1]) and (opens or not goal.shut_drawer)
    return goal if fits else None


def draw_problem(task: str, seed: int) -> Problem:
    """Every goal can be reached, and none starts so."""
    random = Random(seed)
    while True:
        scene = draw_scene(random)
        if task == "free":
            return Problem(scene, None)
        if task == "drawer":
            if problem := _from_drawer(scene, random):
                return problem
            continue
        for _ in range(10):
            if goal := (_fetch if task == "fetch" else _several)(scene, random):
                return Problem(scene, goal)


def encode_goal(goal: Goal | None) -> np.ndarray:
    code = np.zeros(len(GOAL_SIZES), np.int64)
    for index, (want, destination) in enumerate(goal.wishes if goal else ()):
        code[2 * index : 2 * index + 2] = _WANTS.index(want), DESTINATIONS.index(destination)
    code[-1] = bool(goal and goal.shut_drawer)
    return code


def decode_goal(code: np.ndarray) -> Goal | None:
    pairs = code[:-1].reshape(-1, 2)
    wishes = tuple(Wish(_WANTS[want], DESTINATIONS[destination]) for want, destination in pairs if want)
    return Goal(wishes, bool(code[-1])) if wishes else None
