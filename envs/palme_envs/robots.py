"""What an agent needs to know about each robot. Nothing here imports pybullet."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from palme_envs.grammar import Plan, SkillGrammar
from palme_envs.tamp import oracle, skills
from palme_envs.tamp.grammar import GRAMMAR


@dataclass(frozen=True)
class Robot:
    """An environment with its skills. Only the first four fields are needed to evaluate a planner."""

    environment: Callable[..., gymnasium.Env]  # called with task=...
    tasks: tuple[str, ...]  # the first is the default
    action_size: int
    scripted_policy: Callable[[], Any]
    max_skills: int = 24  # an episode's budget
    grammar: SkillGrammar | None = None
    oracle: Callable[[Mapping[str, Any]], Plan] | None = None
    oracle_inputs: tuple[str, ...] = ()
    frames_on_demand: bool = False  # the environment takes frames=False, and has frame()


ROBOTS = {
    "tamp": Robot(
        environment=functools.partial(gymnasium.make, "palme/Tamp-v0", disable_env_checker=True),
        tasks=("p2", "p1"),
        action_size=5,
        scripted_policy=skills.ScriptedSkills,
        grammar=GRAMMAR,
        oracle=oracle.plan,
        oracle_inputs=oracle.INPUTS,
        frames_on_demand=True,
    ),
}
