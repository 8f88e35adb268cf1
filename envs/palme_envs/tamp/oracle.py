"""What ground truth can tell a planner: a shortest plan, and which skills are feasible."""

from collections.abc import Mapping, Sequence
from typing import Any

from palme_envs.errors import NEEDS_TASK, TaskError
from palme_envs.grammar import Plan
from palme_envs.tamp.grammar import parse_skill, print_skill
from palme_envs.tamp.logic import shortest_plan
from palme_envs.tamp.problems import decode_goal
from palme_envs.tamp.scene import Scene

INPUTS = ("state", "goal")


def plan(observation: Mapping[str, Any]) -> Plan:
    goal, scene = decode_goal(observation["goal"]), Scene.from_state(observation["state"])
    if goal is None:
        raise TaskError(NEEDS_TASK)
    layout = scene.layout.renamed(scene.referrals) if scene.alike else scene.layout
    return Plan(tuple(map(print_skill, shortest_plan(layout, goal))))


def feasible(observation: Mapping[str, Any], skills: Sequence[str]) -> bool:
    scene = Scene.from_state(observation["state"])
    return scene.layout.after_all(scene.resolved(parse_skill(skill)) for skill in skills) is not None
