"""Runs a recipe in a folder."""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

import palme
from palme import storage
from palme.features import Features, StoredFeatures, towers
from palme.loss import answer_loss, answers_right
from palme.mixtures import Mixture, Shape, TrainingBatch, pack
from palme.sentences import unnumbered
from palme.trainer import Trainer
from palme.training import CHECKPOINTS, train
from palme_encoders.compiled import compiled
from palme_encoders.parts import learning
from palme_experiments.folders import claim
from palme_experiments.training.board_source import BoardSource
from palme_experiments.training.initial import initial_model
from palme_experiments.training.kitchen_source import KitchenSource
from palme_experiments.training.osrt import OsrtRecipe, train_osrt
from palme_experiments.training.push.recipe import PushRecipe
from palme_experiments.training.push.run import train_policy
from palme_experiments.training.recipe import (
    AnyRecipe,
    AnySource,
    Recipe,
)
from palme_experiments.training.tamp_source import TampSource
from palme_policies.senses import Senses

RECIPE = "recipe.json"
_STATISTICS_SAMPLE = 512
RobotSource = TampSource | BoardSource | KitchenSource
Sources = Mapping[str, RobotSource]


def prepare(recipe: Recipe, folder: Path) -> tuple[palme.Model, Callable[[int], TrainingBatch], Trainer]:
    """The model, each step's batch, and the trainer."""
    model = initial_model(recipe, folder, run_recipe).with_lora(recipe.lora, recipe.training.seed)
    configs = recipe.sources
    features = _stored_features(recipe, model, folder)
    mixtures = {0: _mixture(recipe, model, _sources(configs, folder, model), features)}
    for phase in sorted(recipe.phases, key=lambda phase: phase.after):
        configs = configs | phase.sources
        mixtures[phase.after] = _mixture(recipe, model, _sources(configs, folder, model), features)
    if not isinstance(recipe.model, str):
        _fit_statistics(
            model, recipe.model.encoders, _sources(recipe.sources, folder, model), recipe.training.seed
        )
    trainer = Trainer(model.network, functools.partial(answer_loss, mixtures[0].names), recipe.training)
    return (
        model,
        lambda step: mixtures[max(start for start in mixtures if start <= step)].batch(step),
        trainer,
    )


def _stored_features(recipe: Recipe, model: palme.Model, folder: Path) -> Features:
    changing = {path[:3] for path in learning(model.network, recipe.training.frozen)}
    return {
        name: StoredFeatures(tower.trunk, folder / "features")
        for name, tower in towers(model.network).items()
        if ("encoders", name, "trunk") not in changing
    }


def _shape(recipe: Recipe, source: RobotSource) -> Shape:
    shape = source.config.batch or recipe.batch
    return shape.rows, shape.length


def _mixture(recipe: Recipe, model: palme.Model, sources: Sources, features: Features) -> Mixture:
    weighted = {name: (source, source.config.weight) for name, source in sources.items()}
    shapes = {name: _shape(recipe, source) for name, source in sources.items()}
    mixture = Mixture(
        weighted, model, recipe.batch.rows, recipe.batch.length, recipe.training.seed, shapes, features
    )
    for name, source in sources.items():  # a missing encoder or a short row shows now, not in mid-run
        pack(source.example(0, recipe.training.seed), model, shapes[name][1])
    return mixture


def run_recipe(recipe: AnyRecipe, folder: Path, until: int | None = None) -> None:
    """Trains to step `until`, by default the recipe's last. The same call resumes."""
    progress = f"*/{CHECKPOINTS}/*" if isinstance(recipe, PushRecipe) else f"{CHECKPOINTS}/*"
    if (folder / storage.WEIGHTS).exists() and not any(folder.glob(progress)):
        raise palme.InputError(
            f"{folder} holds a model but no checkpoint to resume from, and nothing is overwritten. "
            "Choose a new folder."
        )
    with claim(folder, RECIPE, recipe.model_dump(mode="json"), progress):
        if isinstance(recipe, PushRecipe):
            train_policy(recipe, folder, until)
            return
        if isinstance(recipe, OsrtRecipe):
            train_osrt(recipe, folder, until)
            return
        model, batches, trainer = prepare(recipe, folder)
        train(
            trainer,
            batches,
            folder,
            until,
            _validation(recipe, model, folder),
            lambda: palme.save(model, folder, recipe.training.precision, overwrite=True),
        )


def _sources(configs: Mapping[str, AnySource], folder: Path, model: palme.Model) -> Sources:
    return {name: config.build(folder, Senses(model)) for name, config in configs.items()}


def _fit_statistics(model: palme.Model, untrained: Iterable[str], sources: Sources, seed: int) -> None:
    for encoder in (model.network.encoders[name] for name in untrained):
        if type(encoder).fit is not palme.Encoder.fit:
            mixture = Mixture({name: (s, s.config.weight) for name, s in sources.items()}, model, 1, 1, seed)
            parts = (
                part for position in range(_STATISTICS_SAMPLE) for part in mixture.draw(position)[1].prefix
            )
            if accepted := [part for part in map(unnumbered, parts) if encoder.accepts(part)]:
                encoder.fit(accepted)


def _validation(recipe: Recipe, model: palme.Model, folder: Path) -> Callable[[], dict[str, float]]:
    features = _stored_features(recipe, model, folder)
    sets = {}
    for name, source in _sources(recipe.sources, folder, model).items():
        subsets = source.validation_sets()
        if unknown := set(source.config.validate_on) - subsets.keys():
            raise palme.InputError(
                f"sources.{name}.validate_on: no set {', '.join(sorted(unknown))}. "
                f"Choose from {', '.join(subsets)}."
            )
        for task in source.config.validate_on or subsets:
            only = {task: (subsets[task], 1.0)}
            sets[f"{name}/{task}"] = Mixture(only, model, *_shape(recipe, source), features=features)
    score = compiled(model.network, answers_right)

    def accuracy(mixture: Mixture) -> float:
        counts = [score(mixture.batch(step)) for step in range(recipe.batch.validation_batches)]
        right, total = np.sum(counts, 0)
        return float(right / max(total, 1))

    return lambda: {name: accuracy(mixture) for name, mixture in sets.items()}
