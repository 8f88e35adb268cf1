"""Evaluates a job on all cores, with a record of every episode. The same call resumes."""

import contextlib
import hashlib
import inspect
import itertools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically
from palme_envs.seeds import scene_seeds
from palme_experiments.evaluation.episode import EPISODES, chunk_file
from palme_experiments.evaluation.job import RESULTS, Job, Results
from palme_experiments.evaluation.pool import call_worker
from palme_experiments.evaluation.suites import ExecutedRow, FileRow, Suite, find_suite
from palme_experiments.evaluation.summary import summarise
from palme_experiments.evaluation.worker import CHUNK, Parts
from palme_experiments.folders import claim, new_folder
from palme_experiments.shares import ALONE, Share
from palme_experiments.workers import available_cores, worker_pool
from palme_policies.loading import default_policy, load_robot, resolve

_PACKAGES = ("palme-jax", "jax", "flax", "pybullet", "numpy")


class _NoRowApplies(InputError):
    pass


class _Chunk(NamedTuple):
    row: str
    seeds: range
    path: Path


def evaluate(
    job: Job, folder: Path | None = None, workers: int | None = None, share: Share = ALONE
) -> tuple[Results, Path]:
    """The results, and the folder that holds them: a new one under ./runs unless one is given."""
    workers = available_cores() if workers is None else workers
    if workers < 1:
        raise InputError(f"The number of workers must be at least 1, not {workers}.")
    suite = find_suite(job.suite, job.data)
    if job.data and (job.planner not in ("model", "blind") or job.shots):
        raise InputError(f"The suite {job.suite} takes no --shots, and only the planners model and blind.")
    if job.is_remote and (job.policy or job.shots or job.retries is not None or not job.replan):
        raise InputError("A server has its own policy and retries, and takes no --shots or --open-loop.")
    job = job.model_copy(update={"policy": job.policy or _default_policy(job, suite)})
    sizes = [job.episodes or row.episodes for row in suite.rows.values()]
    workers = min(workers, sum(math.ceil(size / CHUNK) for size in sizes))
    with worker_pool(workers) as pool:
        try:
            # One call a worker, so that they all load the model at once.
            parts, *_ = pool.map(call_worker, [job] * workers, ["parts"] * workers)
        except BrokenProcessPool:
            raise InputError(
                "A worker died while loading the planner and policy. "
                "A script that evaluates needs an `if __name__ == '__main__':` guard."
            ) from None
        rows = _seeds_by_row(job, suite, parts)
        folder = folder or new_folder("eval")
        versions = {name: metadata.version(name) for name in _PACKAGES}
        settings = job.model_dump() | {"retries": parts.retries}
        identity = settings | {
            "model_hash": parts.model_hash,
            "versions": versions,
            "code": _plug_in_code(job) | {"policy": parts.policy_hash} | _file_contents(suite),
        }
        with claim(folder, "job.json", identity, progress=f"{EPISODES}/*/*.jsonl", host=share.host):
            _run_missing(pool, workers, job, share.in_turn(_chunks(rows, folder)), folder)
            results = Results(
                **settings,
                inputs=parts.inputs,
                policy_inputs=parts.policy_inputs,
                model_hash=parts.model_hash,
                policy_hash=parts.policy_hash,
                versions=versions,
                rows=[summarise(folder, job.suite, name, suite.rows[name], len(rows[name])) for name in rows],
            )
            write_atomically(folder / RESULTS, (results.model_dump_json(indent=2) + "\n").encode())
    return results, folder


def _default_policy(job: Job, suite: Suite) -> str:
    if job.is_remote:
        return "remote"
    executes = any(isinstance(row, ExecutedRow) for row in suite.rows.values())
    return default_policy(load_robot(suite.environment), job.planner) if executes else "scripted"


def _seeds_by_row(job: Job, suite: Suite, parts: Parts) -> dict[str, range]:
    rows = suite.rows
    if unknown := set(job.only) - rows.keys():
        raise InputError(f"{job.suite} has no row {', '.join(sorted(unknown))}. Its rows: {', '.join(rows)}.")
    can = {
        "plan": True,
        "answer": parts.answers_questions,
        "referral": parts.answers_questions and parts.referrals,
        "refusal": job.planner not in ("oracle", "saycan"),
    }
    chosen = {}
    for name, row in rows.items():
        applies = isinstance(row, ExecutedRow) or (
            not (job.disturb or job.is_remote or not job.replan or job.policy != _default_policy(job, suite))
            and (isinstance(row, FileRow) or can[row.asks])
        )
        if applies and name in (job.only or rows):
            count = job.episodes or row.episodes
            is_file = isinstance(row, FileRow)
            chosen[name] = range(row.episodes)[:count] if is_file else scene_seeds(job.split, count, job.seed)
    if not chosen:
        raise _NoRowApplies(
            f"No row of {job.suite} applies: --disturb, --open-loop, --policy and a server need executed "
            "rows, and questions need a planner that answers them (for q1, with referrals)."
        )
    return chosen


def _plug_in_code(job: Job) -> dict[str, str]:
    """Edited code is a different job, or a resumed table would mix two planners."""
    paths = [path for path in (job.suite, job.planner, job.policy) if ":" in path and "://" not in path]
    files = {
        path: inspect.getsourcefile(resolve(path.partition(":")[0] + ":", "module", ())) for path in paths
    }
    return {
        path: hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16] for path, file in files.items() if file
    }


def _file_contents(suite: Suite) -> dict[str, str]:
    """So is an edited file."""
    items = {name: repr(row.items).encode() for name, row in suite.rows.items() if isinstance(row, FileRow)}
    return {f"file {name}": hashlib.sha256(content).hexdigest()[:16] for name, content in items.items()}


def _chunks(rows: Mapping[str, range], folder: Path) -> list[_Chunk]:
    return [
        _Chunk(row, seeds[first : first + CHUNK], chunk_file(folder, row, first))
        for row, seeds in rows.items()
        for first in range(0, len(seeds), CHUNK)
    ]


def _run_missing(
    pool: ProcessPoolExecutor, workers: int, job: Job, all_chunks: Sequence[_Chunk], folder: Path
) -> None:
    chunks = (chunk for chunk in all_chunks if not chunk.path.exists())
    running: dict[Future[bytes], _Chunk] = {}
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(
            "evaluating", total=sum(len(chunk.seeds) for chunk in all_chunks if not chunk.path.exists())
        )
        try:
            while True:
                # No more than are running, so that memory is flat and a dead worker's episodes are known.
                for chunk in itertools.islice(chunks, workers - len(running)):
                    running[pool.submit(call_worker, job, "run", chunk.row, chunk.seeds)] = chunk
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    running[future].path.parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(running[future].path, future.result())
                    progress.advance(bar, len(running.pop(future).seeds))
        except BrokenProcessPool:
            lost = " or ".join(f"{c.row} seeds {c.seeds[0]} to {c.seeds[-1]}" for c in running.values())
            raise InputError(
                f"A worker died during {lost or 'a pause'}. "
                f"Finished episodes are kept: resume with --out {folder}."
            ) from None


def evaluate_with_baselines(
    job: Job, folder: Path, workers: int | None = None, share: Share = ALONE
) -> list[Results]:
    """The job, then the no-image, oracle and no-op planners on the same scenes, each in a subfolder."""
    baselines = ["blind"] * (job.uses_model and job.suite != "text")
    if environment := find_suite(job.suite, job.data).environment:
        baselines += ["oracle"] * (load_robot(environment).oracle is not None) + ["noop"]
    results = [evaluate(job, folder / "evaluated", workers, share)[0]]
    for planner in baselines:
        if planner != job.planner:
            with contextlib.suppress(_NoRowApplies):
                results.append(
                    evaluate(
                        job.model_copy(
                            update={
                                "planner": planner,
                                "shots": job.shots * (planner == "blind"),
                                "retries": 0,
                            }
                        ),
                        folder / planner,
                        workers,
                        share,
                    )[0]
                )
    return results
