"""What ground truth can tell a planner: the direct way, and which skills are feasible."""

from collections.abc import Mapping, Sequence
from typing import Any

from palme_envs.errors import NEEDS_TASK, TaskError
from palme_envs.grammar import Plan
from palme_envs.kitchen import logic
from palme_envs.kitchen.grammar import NOT_FOUND, parse_skill, print_skill
from palme_envs.kitchen.problems import decode_goal
from palme_envs.kitchen.scene import Scene

INPUTS = ("state", "goal")


def plan(observation: Mapping[str, Any]) -> Plan:
    goal, scene = decode_goal(observation["goal"]), Scene.from_state(observation["state"])
    if goal is None:
        raise TaskError(NEEDS_TASK)
    skills = tuple(print_skill(skill) for skill, _ in logic.direct_plan(scene, goal))
    return Plan(skills, NOT_FOUND if not skills and goal.pending(scene) else None)


def feasible(observation: Mapping[str, Any], skills: Sequence[str]) -> bool:
    scene = Scene.from_state(observation["state"])
    for skill in map(parse_skill, skills):
        if not logic.feasible(scene, skill):
            return False
        scene = logic.after(scene, skill)
    return True
