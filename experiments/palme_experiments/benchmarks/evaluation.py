"""How `palme eval` scales with workers and episodes, timed through the command line."""

import subprocess
import tempfile
import time

import psutil

from palme_experiments.benchmarks.measure import PALME, Row, row

_FEW, _MANY = 32, 320


def _evaluate(episodes: int, workers: int) -> tuple[float, float]:
    """Seconds from start to exit, and the peak MiB of all its processes together."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = f"eval tamp --planner oracle --rows p2-executed --episodes {episodes} --workers {workers}"
        command = [*PALME, *arguments.split(), "--out", folder]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while True:
            try:
                peak = max(
                    peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
                )
                status = process.wait(0.2)
                break
            except psutil.TimeoutExpired, psutil.NoSuchProcess:
                continue
        if status:
            raise subprocess.CalledProcessError(status, command)
        return time.perf_counter() - start, peak / 2**20


def measure() -> list[Row]:
    alone, _ = _evaluate(_MANY, 1)
    many, many_memory = _evaluate(_MANY, 2)
    few, few_memory = _evaluate(_FEW, 2)
    name = f"evaluating {_MANY} executed episodes on two workers"
    return [
        row(name, _MANY / many, "episodes/s", "one worker", _MANY / alone),
        row(name, many, "s", f"{_FEW} episodes", few),
        row(name, many_memory, "MiB", f"{_FEW} episodes", few_memory),
    ]
