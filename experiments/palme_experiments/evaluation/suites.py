"""Suites: the rows of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from palme_encoders.errors import InputError
from palme_envs.language_table import goals
from palme_envs.language_table.questions import QUESTIONS
from palme_envs.robots import ROBOTS
from palme_envs.tamp.problems import DEFAULT_CUBES
from palme_experiments.evaluation import board_cases, kitchen_cases, tamp_cases
from palme_experiments.evaluation.cases import Case
from palme_experiments.general.items import READERS, data_files
from palme_policies.loading import load_robot


@dataclass(frozen=True)
class StillRow:
    """One reply to one frame."""

    case: Callable[[int, str], Case]  # from a seed and a split
    asks: Literal["answer", "plan", "refusal", "referral"]
    episodes: int = 500
    yes_or_no: bool = False  # the row then has an F1 too

    @property
    def is_question(self) -> bool:
        return self.asks in ("answer", "referral")


@dataclass(frozen=True)
class ExecutedRow:
    """Closed-loop episodes in physics."""

    options: dict[str, Any] = field(default_factory=dict)
    episodes: int = 100


@dataclass(frozen=True)
class FileRow:
    """The items of a file that the user named."""

    items: Sequence[Any]

    @property
    def episodes(self) -> int:
        return len(self.items)


Row = StillRow | ExecutedRow | FileRow


@dataclass(frozen=True)
class Suite:
    environment: str  # empty for a suite of files
    rows: dict[str, Row]


def _tamp(cubes: tuple[int, int], **options: Any) -> Suite:
    rows: dict[str, Row] = {"q1": StillRow(partial(tamp_cases.colour, cubes, **options), "referral")}
    for task in () if options else ("q2", "q3", "q4"):  # these name cubes by colour
        rows[task] = StillRow(partial(tamp_cases.question, task, cubes), "answer")
    for task in ("p1", "p2"):
        rows[task] = StillRow(partial(tamp_cases.planning, task, "paper", cubes, **options), "plan")
    rows |= {f"{t}-executed": ExecutedRow({"task": t, "cubes": cubes, **options}) for t in ("p1", "p2")}
    return Suite("tamp", rows)


def _tasks(environment: str, tasks: tuple[str, ...], episodes: int, **options: Any) -> Suite:
    return Suite(environment, {task: ExecutedRow({"task": task, **options}, episodes) for task in tasks})


SUITES = {
    "tamp": _tamp(DEFAULT_CUBES),
    "tamp-6": _tamp((6, 6)),
    "tamp-8": _tamp((8, 8)),
    "tamp-alike": _tamp(DEFAULT_CUBES, alike=True),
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
    "tamp-free": Suite(
        "tamp", {"free-wordings": StillRow(partial(tamp_cases.freely_worded, DEFAULT_CUBES), "plan", 200)}
    ),
    "push": _tasks("push", goals.FAMILIES, 50),
    "push-unseen-pairs": _tasks("push", (goals.TO_BLOCK, goals.BESIDE), 50, held_out=True),
    "push-upstream": _tasks("push-upstream", goals.FAMILIES, 50),
    "language-table": _tasks("language-table", goals.LONG_TASKS, 80),
    "language-table-reworded": _tasks("language-table", goals.LONG_TASKS, 40, held_out=True),
    "kitchen": Suite(
        "kitchen",
        {
            kind: StillRow(partial(kitchen_cases.question, kind), "answer", yes_or_no=True)
            for kind in ("affordance", "failure")
        }
        | _tasks("kitchen", ROBOTS["kitchen"].tasks, 100).rows,
    ),
    "kitchen-reworded": _tasks("kitchen", ROBOTS["kitchen"].tasks, 50, held_out=True),
    "language-table-questions": Suite(
        "language-table",
        {task: StillRow(partial(board_cases.question, task), "answer") for task in QUESTIONS},
    ),
}


def _files(name: str, data: tuple[str, ...]) -> Suite:
    rows: dict[str, Row] = {}
    for file in data_files(name, data):
        if file.stem in rows:
            raise InputError(f"Two files are named {file.stem}, and each must give its name to a row.")
        rows[file.stem] = FileRow(list(READERS[name](file)))
        if not rows[file.stem].episodes:
            raise InputError(f"{file} holds no items.")
    return Suite("", rows)


def find_suite(name: str, data: tuple[str, ...] = ()) -> Suite:
    """A suite by name, or one row for each task of the `Robot` at an import path."""
    if name in READERS:
        return _files(name, data)
    if data:
        raise InputError(f"Only the suites {', '.join(READERS)} take --data.")
    if name in SUITES:
        return SUITES[name]
    robot = load_robot(name, (*SUITES, *READERS), "suite")
    return Suite(name, {f"{task}-executed": ExecutedRow({"task": task}) for task in robot.tasks})
