"""OSRT's lesson: three views of a TAMP scene in, the pixels of a further view out. No masks or labels."""

import functools
from pathlib import Path
from random import Random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array
from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from palme import storage
from palme.loss import Sums
from palme.trainer import Trainer, TrainingConfig
from palme.training import train
from palme_encoders.osrt.network import Osrt, OsrtConfig
from palme_encoders.osrt.rays import Rays, Samples, rays_through, salient_pixels, sample
from palme_encoders.osrt.scene import squared_distances
from palme_encoders.settings import Settings
from palme_envs.seeds import scene_seeds
from palme_envs.tamp.practice import draw_moment
from palme_envs.tamp.problems import cube_range
from palme_envs.tamp.views import draw_camera, rig
from palme_experiments import novel_views
lazy from palme_envs.tamp.stage import shared_stage

_TARGETS = 2  # views to render for each scene
_POOL, _STEPS = 128, 32  # the same scenes serve this many steps, since drawing them costs more than a step
_NEAR_PIXELS = 4.0
_VALIDATION_SCENES = 24


class OsrtRecipe(Settings):
    osrt: OsrtConfig
    training: TrainingConfig
    rows: PositiveInt = 16  # scenes a step
    rays: int = Field(default=320, gt=0, multiple_of=16)  # for each scene
    cubes: tuple[int, int] = (3, 8)
    # The share of scenes that repeat colours. They teach the votes to merge a pile of one colour.
    alike: float = Field(default=0.0, ge=0, le=1)
    agreement: NonNegativeFloat = 0.01  # the weight of votes' distance from their slot

    _valid_cubes = field_validator("cubes")(cube_range)


class Lesson(NamedTuple):
    given: Samples
    rays: Rays
    colours: np.ndarray


@functools.lru_cache(maxsize=_POOL)
def _scene(
    seed: int, cubes: tuple[int, int], alike: float, tokens: int
) -> tuple[Samples, np.ndarray, np.ndarray, np.ndarray]:
    """The given views, then the targets' images, cameras and salient pixels."""
    random = Random(f"views {seed}")
    scene = draw_moment(seed, cubes, random.random() < alike)
    cameras = [*rig(random.uniform(-45, 45)), *(draw_camera(random) for _ in range(_TARGETS))]
    sensed = shared_stage().views(scene, cameras)
    images, matrices = sensed["views"], sensed["cameras"]
    given = sample(images[:-_TARGETS], matrices[:-_TARGETS], tokens, random.random())
    salient = [salient_pixels(image, given.backgrounds[0], 512) for image in images[-_TARGETS:]]
    return given, images[-_TARGETS:], matrices[-_TARGETS:], np.stack(salient)


def _lesson(recipe: OsrtRecipe, seed: int, random: np.random.Generator) -> Lesson:
    """Rays on what stands out, beside it, and a few anywhere."""
    given, images, cameras, salient = _scene(seed, recipe.cubes, recipe.alike, recipe.osrt.tokens)
    count = recipe.rays // _TARGETS
    pixels = salient[:, random.integers(salient.shape[1], size=count)]
    spread = np.resize([0, _NEAR_PIXELS] * 3 + [_NEAR_PIXELS, 10 * _NEAR_PIXELS], count)[:, None]
    pixels = (pixels + np.rint(spread * random.normal(size=pixels.shape)).astype(int)) % images.shape[1:3]
    rays = Rays(*map(np.concatenate, zip(*map(rays_through, cameras, pixels, strict=True), strict=True)))
    colours = images[np.arange(_TARGETS)[:, None], pixels[..., 0], pixels[..., 1]]
    return Lesson(given, rays, colours.reshape(-1, 3))


def batch(recipe: OsrtRecipe, step: int) -> Lesson:
    random = np.random.default_rng((recipe.training.seed, step))
    pool = scene_seeds("train", _POOL, step // _STEPS)
    lessons = [_lesson(recipe, pool[index], random) for index in random.integers(_POOL, size=recipe.rows)]
    return jax.tree.map(lambda *arrays: np.stack(arrays), *lessons)


def loss(recipe: OsrtRecipe, osrt: Osrt, lesson: Lesson, key: Array) -> Sums:
    tokens = osrt.scene(lesson.given)
    slots = osrt.slots(tokens)
    rendered = osrt.draw(slots, lesson.given, lesson.rays)
    rows = jnp.asarray(len(lesson.colours))
    error = ((rendered.colours - lesson.colours / 255) ** 2).mean()
    # Without this, votes would learn only through their mean, and scatter.
    positions, attention = jax.lax.stop_gradient((slots.positions, slots.attention))
    scatter = (attention * jnp.sqrt(squared_distances(positions, tokens.votes) + 1e-3)).sum(1).mean()
    total = error + recipe.agreement * scatter
    measures = {
        "loss": 100 * total,
        "pixel error": error,
        "scatter": scatter,
        "slots": slots.filled.sum(1).mean(),
    }
    return {name: (value * rows, rows) for name, value in measures.items()}


def train_osrt(recipe: OsrtRecipe, folder: Path, until: int | None = None) -> None:
    osrt = Osrt(recipe.osrt, nnx.Rngs(recipe.training.seed))

    def validate() -> dict[str, float]:
        seeds = scene_seeds("validation", _VALIDATION_SCENES)
        return {
            f"FG-ARI, {name}": novel_views.score(osrt, seeds, alike=alike).fg_ari
            for name, alike in (("colours differ", False), ("colours repeat", True))
        }

    train(
        Trainer(osrt, functools.partial(loss, recipe), recipe.training),
        functools.partial(batch, recipe),
        folder,
        until,
        validate,
        lambda: storage.write(folder, recipe.osrt, None, storage.variables(osrt), "float16"),
    )
