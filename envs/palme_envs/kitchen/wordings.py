"""The kitchen's goals in words."""

import itertools
import tomllib
from importlib import resources
from random import Random

from palme_envs.kitchen.logic import Goal
from palme_envs.kitchen.room import USER
from palme_envs.kitchen.things import WANTS
from palme_envs.templates import choose

_WORDINGS = tomllib.loads(resources.files(__package__).joinpath("wordings.toml").read_text("utf-8"))


def noun_phrase(want: str, random: Random) -> str:
    article = "the" if want.endswith("s") else "{the|the|an}" if want[0] in "aeiou" else "{the|the|a}"
    return choose(_WORDINGS["names"].get(want, f"{article} {want}"), random)


def word_goal(goal: Goal, random: Random, held_out: bool = False, source: str | None = None) -> str:
    """By name, by category or, for one thing, by need. `source` is the place that the user says it is in."""
    wordings = _WORDINGS["held_out" if held_out else "train"]

    def pick(kind: str) -> str:
        return choose(random.choice(wordings[kind]), random)

    if [wish.destination for wish in goal.wishes] == [USER] and not (goal.shut_drawer or source):
        want, chance = goal.wishes[0].want, random.random()
        if want in wordings["needs"] and chance < 0.5:
            return choose(random.choice(wordings["needs"][want]), random) + pick("asking")
        if chance > 0.8:
            return pick("wishes").replace("<thing>", noun_phrase(want, random))
    commands = []
    for destination, wishes in itertools.groupby(goal.wishes, lambda wish: wish.destination):
        things = [noun_phrase(wish.want, random) + f" from the {source}" * bool(source) for wish in wishes]
        if things[1:] and random.random() < 0.7:
            things = [f"{', '.join(things[:-1])} and {things[-1]}"]
        commands += [pick(destination).replace("<thing>", thing) for thing in things]
    commands += [pick("shut")] * goal.shut_drawer
    return pick("frames").replace("<do>", commands[0] + "".join(pick("joins") + c for c in commands[1:]))


def word_impossible(random: Random) -> str:
    """A request that the robot has no skill for."""
    frame, command = (choose(random.choice(_WORDINGS["train"][k]), random) for k in ("frames", "impossible"))
    return frame.replace("<do>", command).replace("<thing>", noun_phrase(random.choice(list(WANTS)), random))
