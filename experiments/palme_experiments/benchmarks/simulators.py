"""Episodes and generated training data, beside the time that pybullet's own calls take in them."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import palme
from palme.mixtures import Mixture
from palme_envs import simulation
from palme_envs.robots import ROBOTS
from palme_experiments.benchmarks.measure import Row, row, seconds_within
from palme_experiments.episodes import run_episode
from palme_experiments.training.recipe import AnySource
from palme_policies import Agent

_ROBOTS = ("tamp", "language-table", "kitchen")


def _beside_pybullet(name: str, unit: str, work: Callable[[], int]) -> Row:
    counts = []
    whole, inside = seconds_within(lambda: counts.append(work()), simulation, "guarded_call")
    return row(name, counts[0] / whole, unit, "its pybullet calls alone", counts[0] / inside)


def _episodes(robot: str, count: int) -> int:
    agent, options = Agent.load(robot, planner="oracle", policy="scripted"), {"task": ROBOTS[robot].tasks[0]}
    return sum(len(run_episode(agent, robot, options, seed).actions) for seed in range(count))


def _examples(kind: str, model: palme.Model, count: int) -> int:
    config: Any = TypeAdapter(AnySource).validate_python({"type": kind})
    with tempfile.TemporaryDirectory() as folder:
        mixture = Mixture({kind: (config.build(Path(folder), model), 1.0)}, model, 32, 256, seed=count)
        return sum(len(mixture.batch(number).scored) for number in range(count // 32))


def measure() -> list[Row]:
    rows, model = [], palme.load("small")
    for robot in _ROBOTS:
        _episodes(robot, 1)
        for count in (2, 20):
            work = functools.partial(_episodes, robot, count)
            rows.append(_beside_pybullet(f"{robot}, {count} scripted episodes", "steps/s", work))
    for kind in ("tamp", "kitchen", "general"):
        for count in (128, 1280):
            work = functools.partial(_examples, kind, model, count)
            rows.append(_beside_pybullet(f"{count} training rows from {kind}", "rows/s", work))
    return rows
