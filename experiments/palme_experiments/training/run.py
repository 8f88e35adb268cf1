"""Runs a recipe in a folder."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from flax import nnx

import palme
from palme import checkpoints
from palme.loss import answer_loss, answers_right
from palme.mixtures import Mixture, TrainingBatch, pack
from palme.trainer import Trainer
from palme.training import CHECKPOINTS, train
from palme_encoders.state import StateEncoder
from palme_experiments.folders import claim
from palme_experiments.training.recipe import Recipe
from palme_experiments.training.tamp_source import TampSource, TampSourceConfig
from palme_experiments.training.vocabulary import train_tokenizer

RECIPE = "recipe.json"
_STATISTICS_SAMPLE = 512


def prepare(recipe: Recipe, folder: Path) -> tuple[palme.Model, Callable[[int], TrainingBatch], Trainer]:
    """The model, each step's batch, and the trainer."""
    if isinstance(recipe.model, str):
        model = palme.load(recipe.model)
    else:
        # A resumed run keeps the pieces that its weights were trained on.
        stored, size = folder / checkpoints.TOKENIZER, recipe.model.decoder.vocabulary
        tokenizer = checkpoints.read_tokenizer(stored) if stored.exists() else train_tokenizer(size)
        model = palme.Model.create(recipe.model, tokenizer, recipe.training.seed)
    configs = recipe.sources
    mixtures = {0: _mixture(recipe, model, _sources(configs, folder))}
    for phase in sorted(recipe.phases, key=lambda phase: phase.after):
        configs = configs | phase.sources
        mixtures[phase.after] = _mixture(recipe, model, _sources(configs, folder))
    if not isinstance(recipe.model, str):
        _fit_statistics(model, mixtures[0])
    trainer = Trainer(model.network, functools.partial(answer_loss, mixtures[0].names), recipe.training)
    return (
        model,
        lambda step: mixtures[max(start for start in mixtures if start <= step)].batch(step),
        trainer,
    )


def _mixture(recipe: Recipe, model: palme.Model, sources: Mapping[str, TampSource]) -> Mixture:
    weighted = {name: (source, source.config.weight) for name, source in sources.items()}
    mixture = Mixture(weighted, model, recipe.batch.rows, recipe.batch.length, recipe.training.seed)
    for source in sources.values():  # a missing encoder or a short row shows now, not in mid-run
        pack(source.example(0, recipe.training.seed), model, recipe.batch.length)
    return mixture


def run_recipe(recipe: Recipe, folder: Path, until: int | None = None) -> None:
    """Trains to step `until`, by default the recipe's last. The same call resumes."""
    if (folder / checkpoints.WEIGHTS).exists() and not any(folder.glob(f"{CHECKPOINTS}/*")):
        raise palme.InputError(
            f"{folder} holds a model but no checkpoint to resume from, and nothing is overwritten. "
            "Choose a new folder."
        )
    with claim(folder, RECIPE, recipe.model_dump(mode="json"), progress=f"{CHECKPOINTS}/*"):
        model, batches, trainer = prepare(recipe, folder)
        train(
            trainer,
            batches,
            folder,
            until,
            _validation(recipe, model, _sources(recipe.sources, folder)),
            lambda: checkpoints.save(model, folder, recipe.training.precision, overwrite=True),
        )


def _sources(configs: Mapping[str, TampSourceConfig], folder: Path) -> dict[str, TampSource]:
    return {name: TampSource(config, folder / "scenes") for name, config in configs.items()}


def _fit_statistics(model: palme.Model, mixture: Mixture) -> None:
    for encoder in model.network.encoders.values():
        if isinstance(encoder, StateEncoder):
            parts = (
                part for position in range(_STATISTICS_SAMPLE) for part in mixture.draw(position)[1].prefix
            )
            if states := [part for part in parts if encoder.accepts(part)]:
                encoder.fit(states)


def _validation(
    recipe: Recipe, model: palme.Model, sources: Mapping[str, TampSource]
) -> Callable[[], dict[str, float]]:
    sets = {
        f"{name}/{task}": Mixture({task: (subset, 1.0)}, model, recipe.batch.rows, recipe.batch.length)
        for name, source in sources.items()
        for task, subset in source.validation_sets().items()
    }
    score = nnx.jit(answers_right)

    def accuracy(mixture: Mixture) -> float:
        counts = [
            score(model.network, mixture.batch(step)) for step in range(recipe.batch.validation_batches)
        ]
        right, total = np.sum(counts, 0)
        return float(right / max(total, 1))

    return lambda: {name: accuracy(mixture) for name, mixture in sets.items()}
