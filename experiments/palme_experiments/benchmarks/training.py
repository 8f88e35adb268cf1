"""The training step of `small`, with its data feed, beside the machine's matrix rate."""

import math
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

from palme import Model
from palme.mixtures import TrainingBatch
from palme.sentences import PADDING, PREFIX
from palme.training import steps
from palme_encoders.vit import ViT
from palme_experiments.benchmarks import peers
from palme_experiments.benchmarks.measure import Row, matrix_rate, row
from palme_experiments.training.recipe import Recipe, read_recipe
from palme_experiments.training.run import prepare

_WARM_UP, _TIMED = 4, 64  # steps; the timed ones render four shards of new scenes


def _kernel_sizes(model: Model, prefix: str) -> int:
    variables = model.variables().items()
    return sum(v[...].size for name, v in variables if name.startswith(prefix) and name.endswith("kernel"))


def _image_products(model: Model, name: str) -> int:
    """Multiplications for one image, but for the small ones inside attention."""
    encoder, prefix = model.network.encoders[name], f"encoders.{name}."
    assert isinstance(encoder, ViT)
    positions, products = math.prod(encoder.config.image_size), 0
    for index, stage in enumerate(encoder.config.stem):
        positions //= stage.stride**2
        products += positions * _kernel_sizes(model, f"{prefix}stem.{index}.")
    after_pooling = _kernel_sizes(model, f"{prefix}blocks") + _kernel_sizes(model, f"{prefix}projector")
    return products + positions * _kernel_sizes(model, f"{prefix}pool") + encoder.tokens * after_pooling


def useful_flops(model: Model, batch: TrainingBatch) -> float:
    """Forward and backward on real tokens: no padding, masked attention, unscored logits or optimiser."""
    config, segments = model.config.decoder, batch.inputs.segments
    keys, queries = segments[:, None, :], segments[:, :, None]
    attended = (
        np.tri(segments.shape[1], dtype=bool) & (queries != PADDING) & ((keys == PREFIX) | (keys == queries))
    )
    products = (segments != PADDING).sum() * _kernel_sizes(model, "decoder")
    products += attended.sum() * 2 * config.layers * config.heads * config.head_size
    products += batch.scored.sum() * config.width * config.vocabulary
    for name in batch.inputs.observations:
        products += (
            (batch.inputs.observed >= 0).sum()
            / model.network.encoders[name].tokens
            * _image_products(model, name)
        )
    return 6 * float(products)


def measure() -> list[Row]:
    recipe = read_recipe("small-tamp")
    assert isinstance(recipe, Recipe)
    with tempfile.TemporaryDirectory() as folder:
        model, batch_at, trainer = prepare(recipe, Path(folder))
        list(steps(trainer, batch_at, 0, _WARM_UP))
        start = time.perf_counter()
        list(steps(trainer, batch_at, _WARM_UP, _WARM_UP + _TIMED))
        jax.block_until_ready(trainer.state)
        elapsed = time.perf_counter() - start
        batches = [batch_at(_WARM_UP + step) for step in range(_TIMED)]
    rate = sum(useful_flops(model, batch) for batch in batches) / elapsed / 1e9
    name = "training small, data feed included"
    rows = [
        row(name, rate, "GFLOP/s", "float32 matrix rate", matrix_rate("float32")),
        row(name, rate, "GFLOP/s", "bfloat16 matrix rate", matrix_rate("bfloat16")),
    ]
    if peers.transformers_installed():
        tokens = sum(int((batch.inputs.segments != PADDING).sum()) for batch in batches)
        peer_seconds, peer = peers.training_seconds(
            model.config.decoder, recipe.batch.rows, recipe.batch.length
        )
        peer_rate = recipe.batch.rows * recipe.batch.length / peer_seconds
        rows.append(row(name, tokens / elapsed, "tokens/s", f"{peer}, with no encoder or feed", peer_rate))
    return rows
