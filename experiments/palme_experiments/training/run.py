"""Runs a recipe in a folder."""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from flax import nnx

import palme
from palme import storage
from palme.loss import answer_loss, answers_right
from palme.mixtures import Mixture, Shape, TrainingBatch, pack
from palme.trainer import Trainer
from palme.training import CHECKPOINTS, train
from palme_encoders.objects import ObjectEncoder, ObjectsConfig
from palme_encoders.state import StateEncoder
from palme_experiments.folders import claim
from palme_experiments.training.board_source import BoardSource
from palme_experiments.training.push.recipe import PushRecipe
from palme_experiments.training.push.run import train_policy
from palme_experiments.training.recipe import (
    AnySource,
    Continuation,
    PolicyObjects,
    Recipe,
    read_recipe,
)
from palme_experiments.training.tamp_source import TampSource
from palme_experiments.training.vocabulary import train_tokenizer
from palme_policies.push.network import load_network

RECIPE, FIRST_STAGE = "recipe.json", "first-stage"
_STATISTICS_SAMPLE = 512
Sources = Mapping[str, TampSource | BoardSource]


def _continued(config: Continuation, folder: Path, seed: int) -> palme.Model:
    detectors = {
        name: load_network(encoder.detector)[2].detector
        for name, encoder in config.encoders.items()
        if isinstance(encoder, PolicyObjects)
    }
    first, first_folder = read_recipe(config.continues), folder / FIRST_STAGE
    if not isinstance(first, Recipe) or isinstance(first.model, Continuation):
        raise palme.InputError(
            f"`continues` needs a recipe for a model that continues no other, not {config.continues!r}."
        )
    run_recipe(first, first_folder)
    encoders: dict[str, Any] = config.encoders | {
        name: ObjectsConfig(detector=d.config) for name, d in detectors.items()
    }
    model = palme.load(first_folder).with_encoders(encoders, seed)
    for name, detector in detectors.items():
        cast(ObjectEncoder, model.network.encoders[name]).use(detector)
    return model


def _initial_model(recipe: Recipe, folder: Path) -> palme.Model:
    if isinstance(recipe.model, str):
        return palme.load(recipe.model)
    if isinstance(recipe.model, Continuation):
        return _continued(recipe.model, folder, recipe.training.seed)
    # A resumed run keeps the pieces that its weights were trained on.
    stored, size = folder / storage.TOKENIZER, recipe.model.decoder.vocabulary
    tokenizer = storage.read_tokenizer(stored) if stored.exists() else train_tokenizer(size)
    return palme.Model.create(recipe.model, tokenizer, recipe.training.seed)


def prepare(recipe: Recipe, folder: Path) -> tuple[palme.Model, Callable[[int], TrainingBatch], Trainer]:
    """The model, each step's batch, and the trainer."""
    model, configs = _initial_model(recipe, folder), recipe.sources
    mixtures = {0: _mixture(recipe, model, _sources(configs, folder))}
    for phase in sorted(recipe.phases, key=lambda phase: phase.after):
        configs = configs | phase.sources
        mixtures[phase.after] = _mixture(recipe, model, _sources(configs, folder))
    if not isinstance(recipe.model, str):
        _fit_statistics(model, recipe.model.encoders, _sources(recipe.sources, folder), recipe.training.seed)
    trainer = Trainer(model.network, functools.partial(answer_loss, mixtures[0].names), recipe.training)
    return (
        model,
        lambda step: mixtures[max(start for start in mixtures if start <= step)].batch(step),
        trainer,
    )


def _shape(recipe: Recipe, source: TampSource | BoardSource) -> Shape:
    shape = source.config.batch or recipe.batch
    return shape.rows, shape.length


def _mixture(recipe: Recipe, model: palme.Model, sources: Sources) -> Mixture:
    weighted = {name: (source, source.config.weight) for name, source in sources.items()}
    shapes = {name: _shape(recipe, source) for name, source in sources.items()}
    mixture = Mixture(weighted, model, recipe.batch.rows, recipe.batch.length, recipe.training.seed, shapes)
    for name, source in sources.items():  # a missing encoder or a short row shows now, not in mid-run
        pack(source.example(0, recipe.training.seed), model, shapes[name][1])
    return mixture


def run_recipe(recipe: Recipe | PushRecipe, folder: Path, until: int | None = None) -> None:
    """Trains to step `until`, by default the recipe's last. The same call resumes."""
    progress = f"{CHECKPOINTS}/*" if isinstance(recipe, Recipe) else f"*/{CHECKPOINTS}/*"
    if (folder / storage.WEIGHTS).exists() and not any(folder.glob(progress)):
        raise palme.InputError(
            f"{folder} holds a model but no checkpoint to resume from, and nothing is overwritten. "
            "Choose a new folder."
        )
    with claim(folder, RECIPE, recipe.model_dump(mode="json"), progress):
        if isinstance(recipe, PushRecipe):
            train_policy(recipe, folder, until)
            return
        model, batches, trainer = prepare(recipe, folder)
        train(
            trainer,
            batches,
            folder,
            until,
            _validation(recipe, model, _sources(recipe.sources, folder)),
            lambda: palme.save(model, folder, recipe.training.precision, overwrite=True),
        )


def _sources(configs: Mapping[str, AnySource], folder: Path) -> Sources:
    return {name: config.build(folder) for name, config in configs.items()}


def _fit_statistics(model: palme.Model, untrained: Iterable[str], sources: Sources, seed: int) -> None:
    for encoder in (model.network.encoders[name] for name in untrained):
        if isinstance(encoder, StateEncoder):
            mixture = Mixture({name: (s, s.config.weight) for name, s in sources.items()}, model, 1, 1, seed)
            parts = (
                part for position in range(_STATISTICS_SAMPLE) for part in mixture.draw(position)[1].prefix
            )
            if states := [part for part in parts if encoder.accepts(part)]:
                encoder.fit(states)


def _validation(recipe: Recipe, model: palme.Model, sources: Sources) -> Callable[[], dict[str, float]]:
    sets = {
        f"{name}/{task}": Mixture({task: (subset, 1.0)}, model, *_shape(recipe, source))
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
