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
from palme_experiments.training.recipe import Continuation, FromBase, Recipe, earlier_stages
from palme_experiments.training.vocabulary import train_tokenizer

Stage = Callable[[Recipe], palme.Model]  # gives the model of the stage before


def _continued(config: Continuation, seed: int, stage: Stage) -> palme.Model:
    def build(encoders: Mapping[str, palme.EncoderConfig]) -> palme.Model:
        model = stage(earlier_stages(config)[0])
        return model.with_encoders(encoders, seed) if encoders else model

    return with_pretrained_parts(config.encoders, build)


def _from_base(config: FromBase, training: TrainingConfig) -> palme.Model:
    published = model_config(Files.find(config.base))
    if config.one_tile:
        untiled = {
            name: tower.model_copy(update={"tiled": False}) for name, tower in published.encoders.items()
        }
        published = published.model_copy(update={"encoders": untiled})
    model = assemble(published, None, training.product_dtype)
    if config.random_decoder:
        random = storage.variables(Decoder(published.decoder, nnx.Rngs(training.seed)))
        for name, variable in storage.variables(model.network.decoder).items():
            variable.set_value(random[name][...].astype(variable.dtype))
    if not config.encoders:
        return model
    return with_pretrained_parts(
        config.encoders, lambda encoders: model.with_encoders(encoders, training.seed)
    )


def resumed_model(recipe: Recipe, folder: Path) -> palme.Model | None:
    """A fine-tune that has begun keeps the revisions of its bases."""
    config = folder / storage.CONFIG
    has_bases = config.exists() and storage.read_config(config, palme.ModelConfig).bases
    return palme.load(folder, recipe.training.product_dtype) if has_bases else None


def initial_model(recipe: Recipe, stage: Stage, folder: Path | None = None) -> palme.Model:
    return _without_lora(recipe, stage, folder).with_lora(recipe.lora, recipe.training.seed)


def _without_lora(recipe: Recipe, stage: Stage, folder: Path | None) -> palme.Model:
    if isinstance(recipe.model, FromBase):
        return _from_base(recipe.model, recipe.training)
    if isinstance(recipe.model, str):
        return palme.load(recipe.model, recipe.training.product_dtype)
    if isinstance(recipe.model, Continuation):
        return _continued(recipe.model, recipe.training.seed, stage)
    decoder, stored = recipe.model.decoder, folder and folder / storage.TOKENIZER
    # A resumed run keeps the pieces that its weights were trained on.
    tokenizer = (
        storage.read_tokenizer(stored)
        if stored and stored.exists()
        else train_tokenizer(decoder.vocabulary, recipe.model.phrases)
    )
    return with_pretrained_parts(
        recipe.model.encoders,
        lambda encoders: palme.Model.create(
            palme.ModelConfig(decoder=decoder, encoders=encoders), tokenizer, recipe.training.seed
        ),
    )
