"""Each encoder's forward pass, beside its arithmetic at the machine's matrix rate."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax import nnx

import palme
from palme_envs.robots import ROBOTS, with_senses
from palme_experiments.benchmarks.measure import Row, matrix_rate, row, seconds
from palme_experiments.training.encoders import with_pretrained_parts
from palme_experiments.training.recipe import NewModel, Recipe, read_recipe

_KINDS = ("state", "vit", "token-learner", "object-vit", "osrt")


def _encoders() -> Iterator[tuple[str, str, palme.Encoder]]:
    """Each with its name and its robot."""
    small = palme.load("small")
    yield "objects", "language-table", small.network.encoders["board"]
    for kind in _KINDS:
        recipe = read_recipe(f"tamp-{kind}")
        assert isinstance(recipe, Recipe) and isinstance(recipe.model, NewModel)
        bare = palme.Model.create(palme.ModelConfig(decoder=recipe.model.decoder), small.tokenizer)
        yield (
            kind,
            "tamp",
            with_pretrained_parts(recipe.model.encoders, bare.with_encoders).network.encoders["scene"],
        )


def measure() -> list[Row]:
    rows = []
    for kind, robot, encoder in _encoders():
        with ROBOTS[robot].environment() as world:
            observation = with_senses(world, world.reset(seed=0)[0], encoder.inputs)
        prepared = encoder.prepare(encoder.observe({"rgb": observation["rgb"]} | observation))
        graph, weights = nnx.split(encoder)
        forward: Any = jax.jit(lambda w, x, graph=graph: nnx.merge(graph, w)(x))
        limit = matrix_rate("float32") * 1e9 / forward.lower(weights, prepared[None]).cost_analysis()["flops"]
        for count in (4, 40):
            batch = jax.device_put(np.stack([prepared] * count))
            rate = count / seconds(functools.partial(forward, weights, batch))
            rows.append(
                row(
                    f"the encoder {kind}, batch {count}", rate, "observations/s", "float32 matrix rate", limit
                )
            )
    return rows
