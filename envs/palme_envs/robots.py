"""What an agent needs to know about each robot. Nothing here imports pybullet."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium

from palme_envs.grammar import Plan, SkillGrammar
from palme_envs.kitchen import grammar as kitchen_grammar
from palme_envs.kitchen import oracle as kitchen_oracle
from palme_envs.kitchen.skills import KitchenSkills
from palme_envs.language_table import goals as table_goals
from palme_envs.language_table import grammar as table_grammar
from palme_envs.language_table import oracle as table_oracle
from palme_envs.language_table.reckoning import Reckoning
from palme_envs.language_table.skills import MAX_COMMANDS, STEPS_A_COMMAND, Pusher, PushSkills, ScriptedPusher
from palme_envs.language_table.upstream import make_upstream
from palme_envs.tamp import oracle, skills
from palme_envs.tamp.grammar import GRAMMAR, REFERRAL_GRAMMAR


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
    history: int = 2  # how many of its last skills a model is told; the image shows the rest
    pusher_policy: Callable[[Pusher], Any] | None = None  # makes a policy of a learned pusher
    one_skill: bool = False  # a goal is a single skill: no planner runs, and reaching it ends the episode
    referral_grammar: SkillGrammar | None = None  # for a model whose encoder numbers the objects
    feasible: Callable[[Mapping[str, Any], Sequence[str]], bool] | None = None  # from "state", for SayCan
    stepwise: bool = False  # a model plans one step at a time, in the paper's dialogue
    aims: tuple[str, ...] = ()  # phrases that a model may say before its reply, which nothing reads
    retries: int = 0  # by default, of a skill that the model says has failed
    reckoning: type[Reckoning] | None = None  # for a served robot that does not report its target


def with_senses(
    environment: gymnasium.Env, observation: Mapping[str, Any], keys: Iterable[str]
) -> dict[str, Any]:
    """Adds those of `keys` that the environment senses only on demand."""
    sensed, world = dict(observation), environment.unwrapped
    missing = set(keys) - sensed.keys()
    if "rgb" in missing and hasattr(world, "frame"):
        sensed["rgb"] = world.frame()
    if (missing := missing - sensed.keys()) and hasattr(world, "sense"):
        sensed |= world.sense(missing)
    return sensed


def _language_table(steps: int | None) -> Robot:
    return Robot(
        environment=functools.partial(gymnasium.make, "palme/LanguageTable-v0", disable_env_checker=True),
        tasks=("sort", "closest", "group", "line"),
        action_size=2,
        scripted_policy=lambda: PushSkills(ScriptedPusher(), steps),
        max_skills=MAX_COMMANDS,
        grammar=table_grammar.GRAMMAR,
        oracle=table_oracle.plan,
        oracle_inputs=table_oracle.INPUTS,
        frames_on_demand=True,
        history=1,
        pusher_policy=functools.partial(PushSkills, steps=steps),
        reckoning=Reckoning,
    )


_PUSH = replace(_language_table(None), tasks=table_goals.FAMILIES, one_skill=True)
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
        referral_grammar=REFERRAL_GRAMMAR,
        feasible=oracle.feasible,
    ),
    "language-table": _language_table(STEPS_A_COMMAND),
    "kitchen": Robot(
        environment=functools.partial(gymnasium.make, "palme/Kitchen-v0", disable_env_checker=True),
        tasks=("fetch", "drawer", "multi"),
        action_size=8,
        scripted_policy=KitchenSkills,
        max_skills=64,
        grammar=kitchen_grammar.GRAMMAR,
        oracle=kitchen_oracle.plan,
        oracle_inputs=kitchen_oracle.INPUTS,
        frames_on_demand=True,
        history=28,
        feasible=kitchen_oracle.feasible,
        stepwise=True,
        aims=kitchen_grammar.AIMS,
        retries=1,
    ),
    "push": _PUSH,
    "push-upstream": replace(_PUSH, environment=make_upstream, oracle=None, frames_on_demand=False),
}
