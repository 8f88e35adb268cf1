"""Commands that make data and models."""

import contextlib
import json as json_module
import sys
from pathlib import Path
from typing import Any

from palme_encoders.errors import InputError
from palme_experiments.cli.shared import share_of
lazy from palme.hosts import join
lazy from palme_experiments import collection
lazy from palme_experiments.evaluation.job import Job
lazy from palme_experiments.training import rehearsal
lazy from palme_experiments.training.recipe import Recipe, read_recipe
lazy from palme_experiments.training.run import run_recipe


def collect(
    env: str,
    /,
    episodes: int,
    out: Path,
    task: str | None = None,
    planner: str = "oracle",
    model: str = "small",
    policy: str | None = None,
    seed: int = 0,
    disturb: bool = False,
    workers: int | None = None,
    hosts: int = 1,
    host: int = 0,
) -> None:
    """Write episodes in training scenes, with their subtasks, as a LeRobot 3.0 dataset.

    Args:
        env: tamp, language-table, kitchen, push, or module:name of your own Robot.
        episodes: How many. Failed ones are kept, and marked in next.success.
        out: A new folder, or one that holds this collection: the same command resumes.
        task: As for run; by default the environment's first.
        planner: As for run.
        model: For the planners that use one.
        policy: As for run; by default the scripted one for the oracle.
        seed: Each seed has scenes of its own.
        disturb: A person interferes.
        workers: Processes; by default one a core. The dataset does not depend on it.
        hosts: Machines that run this command with the same --out.
        host: Which of them this is, from 0.
    """
    parts = {"planner": planner, "model": model, "policy": policy or "scripted" * (planner == "oracle")}
    scenes = {"suite": env, "only": (collection.row_of(env, task),), "episodes": episodes, "seed": seed}
    job = Job.read(parts | scenes | {"split": "train", "disturb": disturb, "blame": False}, "collect")
    with contextlib.redirect_stdout(sys.stderr):
        result = collection.collect(job, out, workers, share_of(host, hosts, out))
    print(f"Dataset: {out} ({result.episodes} episodes, of which {result.successes} succeeded)")


def _model_recipe(name: str) -> Any:
    if not isinstance(recipe := read_recipe(name), Recipe):
        raise InputError(f"{name} trains no language model, and has no sources.")
    return recipe


def train(
    recipe: str,
    /,
    out: Path | None = None,
    steps: int | None = None,
    seed: int | None = None,
    dry_run: bool = False,
    hosts: int = 1,
    host: int = 0,
    coordinator: str | None = None,
) -> None:
    """Train a recipe. The same command resumes.

    Args:
        recipe: A TOML file, or a bundled recipe such as tamp-quick, small or smolvlm. A wrong name lists all.
        out: A new folder, or one that holds this run. --model, or for push --policy, accepts it afterwards.
        steps: Stop after this step. The learning rate still follows the recipe's schedule.
        seed: Replaces the recipe's.
        dry_run: Only read the data, lower a step, and print the parameters and the memory a device.
        hosts: Machines that run this command with the same --out.
        host: Which of them this is, from 0.
        coordinator: For several hosts, address:port of host 0.
    """
    if dry_run:
        print(rehearsal.describe(rehearsal.dry_run(_model_recipe(recipe))))
        return
    if out is None:
        raise InputError("Give --out, the folder for the run.")
    if steps is not None and steps < 1:
        raise InputError(f"--steps must be at least 1, not {steps}.")
    if share_of(host, hosts, out).hosts > 1:
        join(coordinator or "", hosts, host)
    run_recipe(read_recipe(recipe, seed), out, steps)
    print(f"Model: {out}")


def examples(
    recipe: str, /, count: int = 2, step: int = 0, pictures: Path | None = None, json: bool = False
) -> None:
    """Show a recipe's examples as the model will see them. What follows » is learnt.

    Args:
        recipe: As for train.
        count: Of each source.
        step: Show the phase that runs after this step.
        pictures: A new folder for the images, as the encoders get them.
        json: Print one JSON object.
    """
    if count < 1 or step < 0:
        raise InputError("--count must be at least 1, and --step not negative.")
    if pictures and any(pictures.glob("*")):
        raise InputError(f"{pictures} holds other files, and nothing is overwritten. Choose a new folder.")
    shown = rehearsal.examples(_model_recipe(recipe), count, step, pictures)
    print(
        json_module.dumps({"examples": [s._asdict() for s in shown]})
        if json
        else "\n\n".join(map(str, shown))
    )
