"""What a recipe would do, without training: its examples, and its size on each device."""

import functools
import itertools
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from PIL import Image

import palme
from palme.loss import answer_loss
from palme.mixtures import pack
from palme.sentences import PREFIX, Row
from palme.sharding import MeshConfig, OnPaper, bytes_a_device
from palme.trainer import Trainer
from palme_experiments.training.feed import Feed
from palme_experiments.training.initial import initial_model
from palme_experiments.training.recipe import Recipe


class Shown(NamedTuple):
    source: str
    tokens: int
    prefix: str
    segments: list[list[str]]  # each is what is given, and what is learnt
    pictures: list[str]

    def __str__(self) -> str:
        # In JSON's quotes, so that spaces show and no text can steer the terminal.
        quoted = functools.partial(json.dumps, ensure_ascii=False)
        lines = [f"    {quoted(given)} » {quoted(learnt)}" for given, learnt in self.segments]
        title = "  ".join([f"{self.source}, {self.tokens} tokens", *self.pictures])
        return "\n".join([title, f"  {quoted(self.prefix)}", *lines])


def _weightless(recipe: Recipe) -> palme.Model:
    """The recipe's model with shapes in place of weights. No earlier stage is trained."""
    models = []

    def untrained(stage: Recipe) -> palme.Model:
        return initial_model(stage, untrained)

    def network() -> nnx.Module:
        models.append(untrained(recipe))
        return models[0].network

    shapes = nnx.eval_shape(network)
    return palme.Model(models[0].config, models[0].tokenizer, shapes)  # type: ignore[arg-type]


def _spelled(row: Row, places: list[int], model: palme.Model) -> str:
    """Observations and special tokens stand in ⟨brackets⟩."""
    observed = {place: n for n, item in enumerate(row.observations) for place in item.places.values()}
    specials, parts = model.tokenizer.specials(), []
    for (number, special), run in itertools.groupby(
        places, lambda p: (observed.get(p), specials.get(row.tokens[p]))
    ):
        tokens = [row.tokens[place] for place in run]
        if number is not None:
            parts.append(f"⟨{row.observations[number].encoder}: {len(tokens)} tokens⟩")
        else:
            parts.append(
                f"⟨{special.strip('<>[]|')}⟩" * len(tokens) if special else model.tokenizer.decode(tokens)
            )
    return "".join(parts)


def examples(recipe: Recipe, count: int, step: int, pictures: Path | None) -> Iterator[Shown]:
    """The first `count` rows of each source, as the phase after `step` steps has it."""
    model = _weightless(recipe)
    with tempfile.TemporaryDirectory() as store:
        sources = Feed(recipe, model, Path(store)).sources_at(recipe.training.batches_in(step))
        for number, ((name, source), index) in enumerate(itertools.product(sources.items(), range(count)), 1):
            row = pack(source.example(index, recipe.training.seed), model, source.config.shape.length)
            places: dict[int, tuple[list[int], list[int]]] = {PREFIX: ([], [])}
            for place, (segment, scored) in enumerate(zip(row.segments, row.scored, strict=True)):
                places.setdefault(segment, ([], []))[scored].append(place)
            for own, _ in list(places.values())[1:]:  # an aside is shown with all that it sees
                if own and own[0] < max(places[PREFIX][0], default=0):
                    own[:0] = [place for place in places[PREFIX][0] if place < own[0]]
            (prefix, _), *segments = ([_spelled(row, own, model) for own in pair] for pair in places.values())
            yield Shown(name, len(row), prefix, segments, _saved(row, pictures, number) if pictures else [])


def _saved(row: Row, folder: Path, number: int) -> list[str]:
    frames = [
        i.prepared for i in row.observations if i.prepared.dtype == np.uint8 and i.prepared.shape[2:] == (3,)
    ]
    paths = [folder / f"{number}-{place}.png" for place in range(1, len(frames) + 1)]
    folder.mkdir(parents=True, exist_ok=True)
    for frame, path in zip(frames, paths, strict=True):
        Image.fromarray(frame).save(path)
    return list(map(str, paths))


def dry_run(recipe: Recipe) -> dict[str, Any]:
    """Lowers the first step on the recipe's mesh, which need not exist. Nothing is allocated."""
    model, mesh = _weightless(recipe), recipe.training.mesh or MeshConfig()
    placement = OnPaper(mesh)
    trainer = Trainer(
        model.network, functools.partial(answer_loss, tuple(recipe.sources)), recipe.training, placement
    )
    with tempfile.TemporaryDirectory() as store:
        trainer.lowered(Feed(recipe, model, Path(store), placement=placement)(0), "tpu")

    def count(tree: Any) -> int:
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))

    learning = trainer.state["parameters"]
    return {
        "devices": mesh.devices,
        "parameters": count(nnx.state(model.network, nnx.Param)),
        "parameters_learning": count(learning),
        "bytes_a_device": {
            "weights": bytes_a_device([learning, trainer.fixed]),
            "gradients": bytes_a_device(learning),
            "optimiser": bytes_a_device(trainer.state["optimizer"]),
        },
    }


def describe(sizes: dict[str, Any]) -> str:
    memory = sizes["bytes_a_device"] | {
        "together, without activations": sum(sizes["bytes_a_device"].values())
    }
    return "\n".join(
        [
            f"{sizes['parameters']:,} parameters, of which {sizes['parameters_learning']:,} learn.",
            f"The step lowers for {sizes['devices']:,} device(s). On each:",
            *(f"{size / 2**20:12,.1f} MiB  {name}" for name, size in memory.items()),
        ]
    )
