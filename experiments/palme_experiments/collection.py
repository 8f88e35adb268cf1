"""`palme collect`: episodes as a LeRobot dataset."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from palme_encoders.errors import InputError
from palme_experiments.data import lerobot_writer
from palme_experiments.data.lerobot_writer import Part, Recording, Step
from palme_experiments.evaluation.episode import Episode, chunk_file, episodes_in, read_episodes
from palme_experiments.evaluation.evaluate import evaluate
from palme_experiments.evaluation.job import Job, RowResult
from palme_experiments.evaluation.replay import replay
from palme_experiments.evaluation.rollout import make_environment
from palme_experiments.evaluation.suites import ExecutedRow, find_suite
from palme_experiments.evaluation.worker import CHUNK
from palme_experiments.shares import ALONE, Share
from palme_experiments.workers import available_cores, worker_pool
from palme_policies.loading import load_robot

RECORDS = "palme"  # the folder in a dataset that holds its episodes as `palme eval` keeps them
_COLUMNS = {
    "effector": "observation.state",
    "effector_translation": "observation.state",
    "state": "observation.environment_state",
}


def row_of(environment: str, task: str | None) -> str:
    tasks, rows = load_robot(environment).tasks, find_suite(environment).rows
    if (task := task or tasks[0]) not in tasks:
        raise InputError(f"{environment} has no task {task!r} to collect. Choose from {', '.join(tasks)}.")
    return task if isinstance(rows.get(task), ExecutedRow) else f"{task}-executed"


def _steps(episode: Episode) -> Iterator[Step]:
    """Each frame with the action that follows it. The last is where the agent ended, and holds still."""
    actions, size = episode.action_arrays(), load_robot(episode.environment or "").action_size
    for number, (_, seen) in enumerate(replay(episode, frames=True)):
        if "rgb" not in seen:
            raise InputError("A dataset needs frames, and this environment's observations have no rgb.")
        last = number == len(actions)
        vectors = {"action": np.zeros(size) if last else actions[number]}
        vectors |= {name: seen[key] for key, name in _COLUMNS.items() if key in seen}
        flags = {"next.done": np.array(last), "next.success": np.array(last and episode.success)}
        yield Step(
            seen["rgb"], {name: np.asarray(v, np.float32).ravel() for name, v in vectors.items()} | flags
        )


def _write_part(folder: Path, row: str, fps: int, part: Part, tasks: Mapping[str, int]) -> None:
    if part.path(folder).exists():
        return
    recordings = (
        Recording(e.goal, tasks[e.goal], {d.at: d.step for d in e.decisions}, _steps(e))
        for e in episodes_in(chunk_file(folder / RECORDS, row, part.first_episode))
    )
    lerobot_writer.write_part(folder, part, recordings, fps)


def collect(job: Job, folder: Path, workers: int | None = None, share: Share = ALONE) -> RowResult:
    """The job has one executed row. The same call resumes."""
    if any(path.name != RECORDS for path in folder.glob("*")) and not (folder / RECORDS).exists():
        raise InputError(f"{folder} holds other files, and nothing is overwritten. Choose a new folder.")
    (result,) = evaluate(job, folder / RECORDS, workers, share)[0].rows
    tasks: dict[str, int] = {}
    parts, episodes, frames = [], read_episodes(folder / RECORDS, result.task), 0
    for number in range(-(-result.episodes // CHUNK)):
        parts.append((Part(number, number * CHUNK, frames), own := dict[str, int]()))
        for episode in itertools.islice(episodes, CHUNK):
            own[episode.goal] = tasks.setdefault(episode.goal, len(tasks))
            frames += len(episode.actions) + 1
    row: Any = find_suite(job.suite).rows[result.task]
    with make_environment(load_robot(job.suite), row.options) as environment:
        fps = environment.metadata.get("render_fps") or 10
    with worker_pool(min(workers or available_cores(), len(parts))) as pool:
        write = functools.partial(_write_part, folder, result.task, fps)
        list(pool.map(write, *zip(*share.in_turn(parts), strict=True)))
    lerobot_writer.finish(folder, [part for part, _ in parts], list(tasks), fps, job.suite)
    return result
