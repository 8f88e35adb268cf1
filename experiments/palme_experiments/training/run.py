"""Runs a recipe in a folder."""

import contextlib
import functools
from pathlib import Path

import jax

import palme
from palme import hosts, storage
from palme.features import Features, StoredFeatures, towers
from palme.loss import answer_loss
from palme.sharding import placement_for
from palme.trainer import Trainer
from palme.training import CHECKPOINTS, train
from palme_encoders.parts import learning
from palme_experiments.folders import claim
from palme_experiments.training.ahead import default_workers, made_ahead
from palme_experiments.training.feed import Feed
from palme_experiments.training.initial import initial_model, resumed_model
from palme_experiments.training.osrt import train_osrt
from palme_experiments.training.push.recipe import PushRecipe
from palme_experiments.training.push.run import train_policy
from palme_experiments.training.recipe import AnyRecipe, Recipe
from palme_experiments.training.validation import validation

RECIPE, FIRST_STAGE = "recipe.json", "first-stage"


def prepare(recipe: Recipe, folder: Path, store: Path | None = None) -> tuple[palme.Model, Feed, Trainer]:
    """The model, its batches, and the trainer. What the sources make goes in `store`, or else `folder`."""
    store, placement = store or folder, placement_for(recipe.training.mesh)

    def trained(stage: Recipe) -> palme.Model:
        run_recipe(stage, folder / FIRST_STAGE, store=store)
        return palme.load(folder / FIRST_STAGE, recipe.training.product_dtype)

    model = resumed_model(recipe, folder) or initial_model(recipe, trained, folder)
    distils = any(source.distilled for source in recipe.sources.values())
    if distils and any("lora" not in path for path in learning(model.network, recipe.training.frozen)):
        raise palme.InputError("With `own-answers` only adapters may learn. Put the other parts in `frozen`.")
    feed = Feed(recipe, model, store, _stored_features(recipe, model, store), placement)
    feed.fit_statistics(getattr(recipe.model, "encoders", ()))
    loss = functools.partial(answer_loss, tuple(recipe.sources))
    return model, feed, Trainer(model.network, loss, recipe.training, placement)


def _stored_features(recipe: Recipe, model: palme.Model, store: Path) -> Features:
    changing = {path[:3] for path in learning(model.network, recipe.training.frozen)}
    return {
        name: StoredFeatures(tower.trunk, store / "features")
        for name, tower in towers(model.network).items()
        if ("encoders", name, "trunk") not in changing
    }


def run_recipe(
    recipe: AnyRecipe,
    folder: Path,
    until: int | None = None,
    store: Path | None = None,
    workers: int | None = None,
) -> None:
    """Trains to step `until`, by default the recipe's last. The same call resumes.

    `workers` processes make the batches: by default none on a CPU, and else one for each spare core.
    """
    progress = f"*/{CHECKPOINTS}/*" if isinstance(recipe, PushRecipe) else f"{CHECKPOINTS}/*"
    if jax.process_count() > 1 and not isinstance(recipe, Recipe):
        raise palme.InputError("A pushing policy and an OSRT train on one host.")
    if (folder / storage.WEIGHTS).exists() and not any(folder.glob(progress)):
        raise palme.InputError(
            f"{folder} holds a model but no checkpoint to resume from, and nothing is overwritten. "
            "Choose a new folder."
        )
    with claim(folder, RECIPE, recipe.model_dump(mode="json"), progress, jax.process_index()):
        hosts.meet()  # no host writes before all have seen that the folder is theirs
        if isinstance(recipe, PushRecipe):
            train_policy(recipe, folder, until)
        elif isinstance(recipe, Recipe):
            model, feed, trainer = prepare(recipe, folder, store)
            last = feed.sources_at(recipe.training.batches_in(recipe.training.steps))
            validate = validation(last, model, feed.features, recipe.batch.validation_batches)
            publish = functools.partial(
                palme.save, model, folder, recipe.training.stored_dtype, overwrite=True
            )
            workers = default_workers() if workers is None else workers
            # A tower's features need the accelerator, and hosts agree on each batch's shape.
            apart = workers and not feed.features and jax.process_count() == 1
            ahead = made_ahead(recipe, model, store or folder, workers, until)
            with ahead if apart else contextlib.nullcontext(feed) as batches:
                train(trainer, batches, folder, until, validate, publish)
        else:
            train_osrt(recipe, folder, until)
