"""The oracle planner: the true state and the true goal in, a shortest plan out."""

from collections.abc import Mapping
from typing import Any

from palme_envs.errors import NEEDS_TASK, TaskError
from palme_envs.grammar import Plan
from palme_envs.tamp.grammar import print_skill
from palme_envs.tamp.logic import shortest_plan
from palme_envs.tamp.problems import decode_goal
from palme_envs.tamp.scene import Scene

INPUTS = ("state", "goal")


def plan(observation: Mapping[str, Any]) -> Plan:
    goal = decode_goal(observation["goal"])
    if goal is None:
        raise TaskError(NEEDS_TASK)
    return Plan(tuple(map(print_skill, shortest_plan(Scene.from_state(observation["state"]).layout, goal))))
