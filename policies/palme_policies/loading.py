"""Robots, planners and policies by name or by import path."""

import copy
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from palme_encoders.errors import InputError
from palme_envs.robots import ROBOTS, Robot
from palme_policies.interfaces import Planner, Policy
from palme_policies.planners import NoopPlanner, NoPlanner, OraclePlanner, RandomPlanner
lazy import palme  # JAX takes a second to import, and the other planners do without it
lazy from palme_policies.model_planner import ModelPlanner
lazy from palme_policies.push.policy import BlindPushPolicy, PushPolicy
lazy from palme_policies.saycan import SayCan
lazy from palme_policies.senses import Senses

PLANNERS = ("model", "blind", "oracle", "saycan", "random", "noop", "none")


def resolve(path: str, kind: str, builtin: tuple[str, ...]) -> Any:
    """What `module:name` names. The working directory is searched too, as `python -m` would."""
    if ":" not in path and "." not in path:
        raise InputError(f"Unknown {kind} {path!r}. Choose from {', '.join(builtin)}, or give module:name.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot import the {kind} {path!r}: {error}") from None


def _plug_in(path: str, kind: str, builtin: tuple[str, ...], members: tuple[str, ...]) -> Any:
    factory = resolve(path, kind, builtin)
    try:
        made = factory()
    except TypeError as error:
        raise InputError(
            f"The {kind} {path!r} must be a class or function that needs no arguments: {error}"
        ) from None
    if missing := [member for member in members if not hasattr(made, member)]:
        raise InputError(f"The {kind} {path!r} lacks {', '.join(missing)}.")
    return made


def load_robot(name: str, builtin: tuple[str, ...] = tuple(ROBOTS), kind: str = "environment") -> Robot:
    robot = ROBOTS[name] if name in ROBOTS else resolve(name, kind, builtin)
    if not isinstance(robot, Robot):
        raise InputError(
            f"{name!r} is not a palme_envs.robots.Robot, which describes an environment and its skills."
        )
    return robot


def load_planner(name: str, robot: Robot, model: str | Path = "small", rows: int = 1) -> Planner:
    if name not in PLANNERS:
        return _plug_in(name, "planner", PLANNERS, ("inputs", "plan"))
    if name == "noop":
        return NoopPlanner()
    if name == "none" or (robot.one_skill and name in ("model", "blind")):
        return NoPlanner()
    if name == "oracle" and robot.oracle:
        return OraclePlanner(robot.oracle, robot.oracle_inputs)
    if name == "oracle" or robot.grammar is None:
        raise InputError(
            f"The planner {name!r} needs the environment's {'oracle' if name == 'oracle' else 'grammar'}."
        )
    if name == "random":
        return RandomPlanner(robot.grammar)
    loaded = palme.load(model)
    if name == "saycan":
        if robot.feasible is None:
            raise InputError(
                "The planner 'saycan' needs the environment's affordances, which tamp and kitchen have."
            )
        return SayCan(loaded, robot.grammar, robot.feasible, robot.max_skills, robot.history * robot.stepwise)
    grammar = robot.referral_grammar if Senses(loaded).referrals else robot.grammar
    if grammar is None:
        raise InputError(f"The model {str(model)!r} plans with referrals, and this environment has none.")
    return ModelPlanner(loaded, grammar, name == "blind", rows, robot.history, robot.stepwise, robot.aims)


def default_policy(robot: Robot, planner: str) -> str:
    """Where a goal is one skill, the policy is all that is tested: the oracle is the expert."""
    if robot.one_skill and planner in ("oracle", "blind"):
        return {"oracle": "scripted", "blind": "blind"}[planner]
    return "push" if robot.pusher_policy else "scripted"


def policy_maker(name: str, robot: Robot) -> Callable[[], Policy]:
    """Each episode that runs at the same time needs a policy of its own; weights are read once."""
    if name == "scripted":
        return robot.scripted_policy
    as_policy = robot.pusher_policy
    if as_policy is None or (":" in name and not Path(name).is_dir()):
        return lambda: _plug_in(name, "policy", ("scripted",), ("inputs", "start", "act"))
    pusher = BlindPushPolicy.load() if name == "blind" else PushPolicy.load(name)
    return lambda: as_policy(copy.copy(pusher))
