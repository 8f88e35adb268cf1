"""Timing, and the machine's limits."""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax

from palme_encoders.layers import on_cpu, product

Row = dict[str, Any]
PALME = (sys.executable, "-m", "palme_experiments")


def row(name: str, value: float, unit: str, beside: str, reference: float) -> Row:
    return {
        "name": name,
        "value": value,
        "unit": unit,
        "beside": beside,
        "reference": reference,
        "ratio": value / reference,
    }


def seconds(work: Callable[[], Any], repeats: int = 10, warm_up: int = 2) -> float:
    """The median time of a call, after some to warm up."""
    times = []
    for _ in range(repeats + warm_up):
        start = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def seconds_within(work: Callable[[], Any], owner: Any, name: str) -> tuple[float, float]:
    """The time of one call of `work`, and the part of it that is spent in that function of `owner`."""
    function, inside = getattr(owner, name), 0.0

    def timed(*arguments: Any, **options: Any) -> Any:
        nonlocal inside
        start = time.perf_counter()
        result = function(*arguments, **options)
        inside += time.perf_counter() - start
        return result

    with mock.patch.object(owner, name, timed):
        return seconds(work, 1, 0), inside


@functools.cache
def matrix_rate(dtype: str) -> float:
    """GFLOP/s of a large matrix product, at the best of three sizes."""
    multiply = jax.jit(product)

    def rate(size: int) -> float:
        matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
        return 2 * size**3 / seconds(lambda: multiply(matrix, matrix)) / 1e9

    return max(map(rate, (1024, 2048, 3072) if on_cpu() else (4096, 8192, 16384)))
