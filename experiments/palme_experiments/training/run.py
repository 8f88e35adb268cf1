"""Runs a recipe in a folder."""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
from flax import nnx

import palme
from palme import storage
from palme.checkpoints import assemble
from palme.decoder import Decoder
from palme.features import Features, StoredFeatures, towers
from palme.loss import answer_loss, answers_right
from palme.mixtures import Mixture, Shape, TrainingBatch, pack
from palme.published.configs import model_config
from palme.published.files import Files
from palme.sentences import unnumbered
from palme.trainer import Trainer, TrainingConfig
from palme.training import CHECKPOINTS, train
from palme_encoders.compiled import compiled
from palme_encoders.parts import learning
from palme_experiments.folders import claim
from palme_experiments.training.board_source import BoardSource
from palme_experiments.training.encoders import with_pretrained_parts
from palme_experiments.training.osrt import OsrtRecipe, train_osrt
from palme_experiments.training.push.recipe import PushRecipe
from palme_experiments.training.push.run import train_policy
from palme_experiments.training.recipe import (
    AnyRecipe,
    AnySource,
    Continuation,
    FromBase,
    Recipe,
    read_recipe,
)
from palme_experiments.training.tamp_source import TampSource
from palme_experiments.training.vocabulary import train_tokenizer
from palme_policies.senses import Senses

RECIPE, FIRST_STAGE = "recipe.json", "first-stage"
_STATISTICS_SAMPLE = 512
Sources = Mapping[str, TampSource | BoardSource]


def _continued(config: Continuation, folder: Path, seed: int) -> palme.Model:
    first, first_folder = read_recipe(config.continues), folder / FIRST_STAGE
    if not isinstance(first, Recipe) or isinstance(first.model, Continuation):
        raise palme.InputError(
            f"`continues` needs a recipe for a model that continues no other, not {config.continues!r}."
        )

    def build(encoders: Mapping[str, palme.EncoderConfig]) -> palme.Model:
        run_recipe(first, first_folder)
        return palme.load(first_folder).with_encoders(encoders, seed)

    return with_pretrained_parts(config.encoders, build)


def _from_base(config: FromBase, training: TrainingConfig) -> palme.Model:
    published = model_config(Files.find(config.base))
    if config.one_tile:
        untiled = {
            name: tower.model_copy(update={"tiled": False}) for name, tower in published.encoders.items()
        }
        published = published.model_copy(update={"encoders": untiled})
    model = assemble(published, None, training.precision)
    if config.random_decoder:
        random = storage.variables(Decoder(published.decoder, nnx.Rngs(training.seed)))
        for name, variable in storage.variables(model.network.decoder).items():
            variable.set_value(random[name][...].astype(variable.dtype))
    if not config.encoders:
        return model
    return with_pretrained_parts(
        config.encoders, lambda encoders: model.with_encoders(encoders, training.seed)
    )


def _initial_model(recipe: Recipe, folder: Path) -> palme.Model:
    if (folder / storage.CONFIG).exists() and storage.read_config(
        folder / storage.CONFIG, palme.ModelConfig
    ).bases:
        return palme.load(folder, recipe.training.precision)  # with the revisions that the run began on
    if isinstance(recipe.model, FromBase):
        return _from_base(recipe.model, recipe.training)
    if isinstance(recipe.model, str):
        return palme.load(recipe.model, recipe.training.precision)
    if isinstance(recipe.model, Continuation):
        return _continued(recipe.model, folder, recipe.training.seed)
    decoder, stored = recipe.model.decoder, folder / storage.TOKENIZER
    # A resumed run keeps the pieces that its weights were trained on.
    tokenizer = (
        storage.read_tokenizer(stored)
        if stored.exists()
        else train_tokenizer(decoder.vocabulary, recipe.model.phrases)
    )
    return with_pretrained_parts(
        recipe.model.encoders,
        lambda encoders: palme.Model.create(
            palme.ModelConfig(decoder=decoder, encoders=encoders), tokenizer, recipe.training.seed
        ),
    )


def prepare(recipe: Recipe, folder: Path) -> tuple[palme.Model, Callable[[int], TrainingBatch], Trainer]:
    """The model, each step's batch, and the trainer."""
    model, configs = (
        _initial_model(recipe, folder).with_lora(recipe.lora, recipe.training.seed),
        recipe.sources,
    )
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


def _shape(recipe: Recipe, source: TampSource | BoardSource) -> Shape:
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
