"""Model FLOP utilisation of the 1B decoder, as PaLM defines it. It needs an accelerator with 80 GB."""

import functools
import itertools

import jax
import numpy as np

import palme
from palme.decoder import count_parameters
from palme.loss import answer_loss
from palme.mixtures import TrainingBatch
from palme.sentences import Row, collate
from palme.trainer import Trainer, TrainingConfig
from palme_encoders.layers import on_cpu
from palme_experiments.benchmarks import measure as timing
from palme_experiments.training.vocabulary import train_tokenizer

_UPDATE_ROWS = 128  # a quarter of a million tokens
_ROOM_FOR_FOUR = 72 << 30  # bytes; with less, a batch has two rows
_PEAKS = {"NVIDIA H100 80GB HBM3": 989.4, "NVIDIA H200": 989.4}  # dense bfloat16 TFLOP/s, by the datasheets


def measure() -> list[timing.Row]:
    if on_cpu():
        raise palme.InputError("The benchmark `utilisation` needs an accelerator, and JAX finds none.")
    config, random = palme.PRESETS["1b"], np.random.default_rng(0)
    batch_rows = 4 if jax.devices()[0].memory_stats()["bytes_limit"] > _ROOM_FOR_FOUR else 2
    count = _UPDATE_ROWS // batch_rows
    model = palme.Model.create(palme.ModelConfig(decoder=config), train_tokenizer(1024))
    training = TrainingConfig(steps=100, precision="bfloat16", accumulate={0: count})
    trainer = Trainer(model.network, functools.partial(answer_loss, ()), training)

    def batch() -> TrainingBatch:
        rows = [Row() for _ in range(batch_rows)]
        for row in rows:
            row.append(random.integers(config.vocabulary, size=config.context).tolist(), scored=True)
        scored = np.tile(np.arange(config.context) > 0, (batch_rows, 1))
        return TrainingBatch(collate(rows, config.context, {}), scored, np.zeros(batch_rows, np.int32))

    batches, numbers = [batch() for _ in range(count)], itertools.count(1)
    seconds = timing.seconds(lambda: (trainer.step(next(numbers), *batches), trainer.state), 2, 1)
    attention = 12 * config.layers * config.heads * config.head_size * config.context
    rate = (6 * count_parameters(config) + attention) * _UPDATE_ROWS * config.context / seconds / 1e12
    limits = {"bfloat16 matrix rate": timing.matrix_rate("bfloat16") / 1e3}
    if peak := _PEAKS.get(jax.devices()[0].device_kind):
        limits["the datasheet's peak"] = peak
    name = f"training 1b, {batch_rows} rows of 2,048 tokens a batch"
    return [timing.row(name, rate, "TFLOP/s", *limit) for limit in limits.items()]
