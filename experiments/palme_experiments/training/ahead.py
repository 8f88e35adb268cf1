"""Batches made ahead in worker processes, because one core cannot keep an accelerator busy."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path

import jax
from flax import nnx

import palme
from palme.mixtures import TrainingBatch
from palme_encoders.layers import on_cpu
from palme_experiments.training.feed import Feed
from palme_experiments.training.recipe import Recipe
from palme_experiments.workers import available_cores, worker_pool

_RUN = 16  # batches in a row go to one worker, so that few workers render the same shard of scenes
_MOST_WORKERS = 32
_feeds: list[Feed] = []  # a worker's own


def default_workers() -> int:
    return 0 if on_cpu() else min(available_cores() - 1, _MOST_WORKERS)


def _start(recipe: Recipe, weightless: palme.Model, store: Path) -> None:
    jax.config.update("jax_platforms", "cpu")
    _feeds.append(Feed(recipe, weightless, store))


def _made(numbers: range) -> list[TrainingBatch]:
    return list(map(_feeds[0], numbers))


@contextlib.contextmanager
def made_ahead(
    recipe: Recipe, model: palme.Model, store: Path, workers: int, until: int | None
) -> Iterator[Callable[[int], TrainingBatch]]:
    """The feed's batches up to step `until`, for a caller that asks in order."""
    weightless = palme.Model(model.config, model.tokenizer, nnx.eval_shape(lambda same: same, model.network))
    numbers = range(recipe.training.batches_in(until or recipe.training.steps))
    runs: dict[int, Future[list[TrainingBatch]]] = {}
    with worker_pool(workers, functools.partial(_start, recipe, weightless, store)) as pool:

        def batch(number: int) -> TrainingBatch:
            run, place = divmod(number, _RUN)
            runs.pop(run - 1, None)
            for later in range(run, run + 2 * workers):
                if later not in runs:
                    runs[later] = pool.submit(_made, numbers[later * _RUN :][:_RUN])
            return runs[run].result()[place]

        yield batch
