"""What a model practises on: episodes without physics, by an expert that has to search and to recover."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.grammar import NO_SKILL, Plan
from palme_envs.kitchen import logic, wordings
from palme_envs.kitchen.grammar import NOT_FOUND, print_skill
from palme_envs.kitchen.logic import Goal, Skill, Wish
from palme_envs.kitchen.problems import draw_problem
from palme_envs.kitchen.room import BASE_STEP, BIN, DRAWER, PLACES, SURFACES, TRAVEL, USER
from palme_envs.kitchen.scene import Scene
from palme_envs.kitchen.things import THINGS, WANTS
from palme_envs.poses import Pose

LESSONS = ("fetch", "drawer", "multi", "any", "impossible")
_SEARCH_ORDER = (*SURFACES, DRAWER)
_SLIP = 0.035  # metres that the drawer moves before the fingers lose it
_MOST_STEPS = 64


class Moment(NamedTuple):
    scene: Scene
    history: tuple[str, ...]
    skill: Skill | None  # the expert's next
    refusal: str | None = None

    @property
    def reply(self) -> Plan:
        return Plan((print_skill(self.skill),) if self.skill else (), self.refusal)

    @property
    def is_searching(self) -> bool:
        """Only the frame tells whether to take something or to go on."""
        return bool(not self.scene.held and self.scene.here in _SEARCH_ORDER and self.scene.in_view())


class Lesson(NamedTuple):
    text: str
    goal: Goal | None  # None if the robot has no skill for it
    moments: list[Moment]


def _stalled(scene: Scene, place: str, random: Random) -> Scene:
    way = np.subtract(PLACES[place].station, scene.base)
    steps = math.ceil(np.abs(way / BASE_STEP).max())
    share = min(random.randint(2, 4), steps - 1) / steps if steps else 0
    return scene.with_base(Pose(*(scene.base + share * way).tolist()))


def _taken(scene: Scene, random: Random) -> Scene:
    """A person has put what the gripper held on some surface."""
    name = scene.held or ""
    places = random.sample(SURFACES, len(SURFACES))
    spots = (scene.free_spot(name, place, random) for place in places)
    spot = next(filter(None, spots), None)
    return scene.with_thing(name, spot) if spot else scene


def after_failure(scene: Scene, skill: Skill, random: Random) -> Scene:
    """The scene after a feasible skill went wrong."""
    verb, name = skill
    if verb == logic.GO:
        return _stalled(scene, name, random)
    if verb in (logic.OPEN, logic.CLOSE):
        moved = scene.with_drawer(scene.drawer + (_SLIP if verb == logic.OPEN else -_SLIP))
        if logic.achieved(moved, skill):
            return scene
        return moved.with_drawer(0) if verb == logic.OPEN and random.random() < 0.4 else moved
    if verb == logic.PICK:
        return scene
    if verb == logic.BRING and scene.here != USER and random.random() < 0.5:
        return _stalled(scene, USER, random)
    there = scene.with_base(PLACES[USER].station) if verb == logic.BRING else scene
    taken = _taken(there, random)
    return there if logic.achieved(taken, skill) or random.random() < 0.3 else taken


def search(
    scene: Scene, goal: Goal, random: Random, failures: float = 0.0, source: str | None = None
) -> Iterator[Moment]:
    """It looks in `source`, then everywhere in one order, so its history and the frame tell its next step."""
    history: list[str] = []
    searched: set[str | None] = set()
    notices = random.random() < 0.7  # an agent that checks its skills leaves failed ones out of the history

    def look_at(scene: Scene, wish: Wish) -> str | None:
        return next((p for p in (source, *_SEARCH_ORDER) if p and p not in searched), None)

    for _ in range(_MOST_STEPS):
        if scene.held:
            searched.clear()
        elif scene.here != DRAWER or scene.is_open:
            searched.add(scene.here)
        skill = logic.next_skill(scene, goal, look_at)
        yield Moment(scene, tuple(history), skill, NOT_FOUND if not skill and goal.pending(scene) else None)
        if skill is None:
            return
        fails = random.random() < failures
        scene = after_failure(scene, skill, random) if fails else logic.after(scene, skill)
        if skill.verb == logic.GO and scene.held and random.random() < failures / 2:
            scene = _taken(scene, random)
        history += [print_skill(skill)] * (not (fails and notices))


def _interrupted(seed: int, random: Random) -> tuple[Scene, Goal]:
    """Any goal, met or not by what the kitchen has, at any moment of another goal's episode."""
    scene, earlier = draw_problem("multi", seed)
    assert earlier
    if random.random() < 0.6:
        scene = random.choice(list(search(scene, earlier, random, 0.2))).scene
    if random.random() < 0.05:
        return scene.with_base(PLACES[USER].station).with_drawer(TRAVEL), Goal((), shut_drawer=True)
    want = random.choice(list(WANTS))
    destination = random.choices(logic.DESTINATIONS, (3, 1, 1))[0] if want in THINGS else USER
    # Unseen, these would meet the wish before the robot could know.
    gone = [name for place in {destination, BIN} for name in scene.at(place) if name in WANTS[want]]
    things = {name: at for name, at in scene.things.items() if name not in gone}
    scene = replace(scene, things=things)
    if scene.free_spot(WANTS[want][0], destination) is None:
        return _interrupted(seed, random)
    return scene, Goal((Wish(want, destination),))


@functools.lru_cache(maxsize=16)
def draw_lesson(lesson: str, seed: int, held_out: bool = False) -> Lesson:
    """An instruction, and every moment of an episode that follows it."""
    random = Random(f"lesson {seed}")
    if lesson in ("any", "impossible"):
        scene, goal = _interrupted(seed, random)
    else:
        scene, goal = draw_problem(lesson, seed)  # type: ignore[assignment]
    if lesson == "impossible":
        return Lesson(wordings.word_impossible(random), None, [Moment(scene, (), None, NO_SKILL)])
    source = None
    if lesson == "any" and goal.wishes and random.random() < 0.4:
        source = logic.true_place(scene, goal.wishes[0])
        source = source if source in _SEARCH_ORDER else None
    moments = search(scene, goal, random, random.choice((0.0, 0.2, 0.3)), source)
    return Lesson(wordings.word_goal(goal, random, held_out, source), goal, list(moments))
