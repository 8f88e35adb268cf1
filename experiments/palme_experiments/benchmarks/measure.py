"""Timing, and the machine's limits."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from palme_encoders.layers import product

Row = dict[str, Any]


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


def matrix_rate(dtype: str) -> float:
    """GFLOP/s of a large matrix product, at the best of three sizes."""
    multiply = jax.jit(product)

    def rate(size: int) -> float:
        matrix = jnp.ones((size, size), dtype)
        return 2 * size**3 / seconds(lambda: multiply(matrix, matrix)) / 1e9

    return max(map(rate, (1024, 2048, 3072)))
