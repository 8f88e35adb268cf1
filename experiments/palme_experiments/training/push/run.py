"""Runs a pushing policy's recipe in a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from flax import nnx

from palme import Tokenizer, storage
from palme.trainer import Loss, Trainer
from palme.training import train
from palme_experiments.training.push import reading, seeing, steering
from palme_experiments.training.push.recipe import PartTraining, PushRecipe
from palme_policies.push.network import PushNetwork

PARTS = ("reader", "controller", "detector")


def train_part(
    part: str, recipe: PushRecipe, network: PushNetwork, tokenizer: Tokenizer, folder: Path, until: int | None
) -> None:
    """Every batch is new, so the logged accuracy is already on unseen data."""
    config: PartTraining = getattr(recipe, part)
    seed, size = f"{recipe.seed} {config.seed}", recipe.policy.detector.image_size
    lessons: dict[str, tuple[Loss, Callable[[int], Any]]] = {
        "reader": (reading.loss, lambda step: reading.batch(tokenizer, config.rows, f"{seed} {step}")),
        "controller": (
            steering.loss,
            lambda step: steering.batch(config.rows, f"{seed} {step}", recipe.pushes),
        ),
        "detector": (seeing.loss, lambda step: seeing.batch(size, config.rows, seed, step)),
    }
    loss, batches = lessons[part]
    train(
        Trainer(getattr(network, part), loss, config),
        batches,
        folder / part,
        min(until or config.steps, config.steps),
    )


def train_policy(recipe: PushRecipe, folder: Path, until: int | None = None) -> None:
    """Each part trains to step `until`, by default its last."""
    network = PushNetwork(recipe.policy, nnx.Rngs(recipe.seed))
    tokenizer = reading.train_tokenizer(recipe.policy.reader.vocabulary)
    for part in PARTS:
        train_part(part, recipe, network, tokenizer, folder, until)
    storage.write(folder, recipe.policy, tokenizer, storage.variables(network), "float16")
