"""Suites: the rows of a table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from palme_envs.tamp.problems import DEFAULT_CUBES
from palme_experiments.evaluation import tamp_cases
from palme_policies.loading import load_robot


@dataclass(frozen=True)
class StillRow:
    """One reply to one frame."""

    case: Callable[[int, str], tamp_cases.Case]  # from a seed and a split
    asks: Literal["answer", "plan", "refusal"]
    episodes: int = 500


@dataclass(frozen=True)
class ExecutedRow:
    """Closed-loop episodes in physics."""

    options: dict[str, Any] = field(default_factory=dict)
    episodes: int = 100


@dataclass(frozen=True)
class Suite:
    environment: str
    rows: dict[str, StillRow | ExecutedRow]


def _tamp(cubes: tuple[int, int]) -> Suite:
    rows: dict[str, StillRow | ExecutedRow] = {}
    rows |= {
        task: StillRow(partial(tamp_cases.question, task, cubes), "answer") for task in ("q2", "q3", "q4")
    }
    rows |= {
        task: StillRow(partial(tamp_cases.planning, task, "paper", cubes), "plan") for task in ("p1", "p2")
    }
    rows |= {f"{task}-executed": ExecutedRow({"task": task, "cubes": cubes}) for task in ("p1", "p2")}
    return Suite("tamp", rows)


SUITES = {
    "tamp": _tamp(DEFAULT_CUBES),
    "tamp-6": _tamp((6, 6)),
    "tamp-8": _tamp((8, 8)),
    "tamp-language": Suite(
        "tamp",
        {
            "seen-wordings": StillRow(partial(tamp_cases.planning, "both", "train", DEFAULT_CUBES), "plan"),
            "held-out-wordings": StillRow(
                partial(tamp_cases.planning, "both", "held-out", DEFAULT_CUBES), "plan"
            ),
            "possible-accepted": StillRow(partial(tamp_cases.not_refused, DEFAULT_CUBES), "plan"),
            "absent-object": StillRow(
                partial(tamp_cases.impossible, "absent-object", DEFAULT_CUBES), "refusal"
            ),
            "unknown-skill": StillRow(
                partial(tamp_cases.impossible, "unknown-skill", DEFAULT_CUBES), "refusal"
            ),
        },
    ),
}


def find_suite(name: str) -> Suite:
    """A suite by name, or one row for each task of the `Robot` at an import path."""
    if name in SUITES:
        return SUITES[name]
    robot = load_robot(name, tuple(SUITES), "suite")
    return Suite(name, {f"{task}-executed": ExecutedRow({"task": task}) for task in robot.tasks})
