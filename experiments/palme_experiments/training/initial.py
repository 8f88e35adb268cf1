"""The model that a recipe starts from."""

from collections.abc import Callable, Mapping
from pathlib import Path

from flax import nnx

import palme
from palme import storage
from palme.checkpoints import assemble
from palme.decoder import Decoder
from palme.published.configs import model_config
from palme.published.files import Files
from palme.trainer import TrainingConfig
from palme_experiments.training.encoders import with_pretrained_parts
from palme_experiments.training.recipe import (
    Continuation,
    FromBase,
    Recipe,
    read_recipe,
)
from palme_experiments.training.vocabulary import train_tokenizer

FIRST_STAGE = "first-stage"
Runner = Callable[[Recipe, Path], None]  # trains a first stage


def _continued(config: Continuation, folder: Path, seed: int, run: Runner) -> palme.Model:
    first, first_folder = read_recipe(config.continues), folder / FIRST_STAGE
    if not isinstance(first, Recipe) or isinstance(first.model, Continuation):
        raise palme.InputError(
            f"`continues` needs a recipe for a model that continues no other, not {config.continues!r}."
        )

    def build(encoders: Mapping[str, palme.EncoderConfig]) -> palme.Model:
        run(first, first_folder)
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


def initial_model(recipe: Recipe, folder: Path, run: Runner) -> palme.Model:
    if (folder / storage.CONFIG).exists() and storage.read_config(
        folder / storage.CONFIG, palme.ModelConfig
    ).bases:
        return palme.load(folder, recipe.training.precision)  # with the revisions that the run began on
    if isinstance(recipe.model, FromBase):
        return _from_base(recipe.model, recipe.training)
    if isinstance(recipe.model, str):
        return palme.load(recipe.model, recipe.training.precision)
    if isinstance(recipe.model, Continuation):
        return _continued(recipe.model, folder, recipe.training.seed, run)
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
