import itertools
from pathlib import Path
from random import Random

import numpy as np
import pytest
from flax import nnx
from PIL import Image

import palme
from palme import InputError, Views, storage
from palme_encoders.osrt.rays import rays_through
from palme_envs.tamp.scene import draw_scene
from palme_envs.tamp.stage import shared_stage
from palme_envs.tamp.views import VIEW_KEYS, VIEW_SIZE, draw_camera
from palme_experiments.evaluation.statistics import adjusted_rand_index
from palme_experiments.training import osrt as lesson
from palme_experiments.training.recipe import read_recipe


@pytest.fixture(scope="module")
def encoder():
    osrt = palme.load_osrt()
    encoder = palme.SlotsConfig(osrt=osrt.config, referrals=True, tokens_per_slot=2).build(8, nnx.Rngs(0))
    encoder.use(osrt)
    return encoder


@pytest.mark.parametrize("seed", range(10))
def test_the_rand_index_is_what_counting_pairs_gives(seed):
    a, b = np.random.default_rng(seed).integers(0, 2 + seed % 3, (2, 30))
    b[: 3 * seed] = a[: 3 * seed]
    same = np.array([(a[i] == a[j], b[i] == b[j]) for i, j in itertools.combinations(range(30), 2)])
    (neither, only_b), (only_a, both) = ([(same == (x, y)).all(1).sum() for y in (0, 1)] for x in (0, 1))
    expected = (both + only_a) * (only_a + neither) + (both + only_b) * (only_b + neither)
    assert adjusted_rand_index(a, b) == pytest.approx(2 * (both * neither - only_a * only_b) / expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_pixels_ray_starts_at_the_eye_and_projects_back_to_it(seed):
    camera, pixel = draw_camera(Random(seed)), np.array([10 + 15 * seed, 100 - 7 * seed])
    origin, direction = rays_through(camera.matrix(VIEW_SIZE), pixel)
    right, up, depth = camera.project(*(origin + 1.3 * direction))
    np.testing.assert_allclose(origin, camera.eye, atol=1e-5)
    assert depth > 0
    found = np.array([-up, right]) * camera.focal_length(VIEW_SIZE[1]) + np.divide(VIEW_SIZE[::-1], 2)
    np.testing.assert_allclose(found, pixel + 0.5, atol=1e-2)


def test_matched_slots_sit_on_their_cubes_even_where_colours_repeat(encoder):
    errors = []
    for seed in range(12):
        scene = draw_scene(Random(seed), 3 + seed % 3, alike=seed % 2)
        rows = encoder.prepare(encoder.observe(shared_stage().sense(scene, VIEW_KEYS)))
        count = len(scene.cubes)
        assert not rows[count:].any()
        errors += list(np.linalg.norm(rows[:count, :3] * 0.05 - scene.to_state()[:count, :3], axis=1))
    assert np.quantile(errors, 0.9) < 0.018  # inside the smallest cube
    assert encoder(rows[None]).valid.sum() == 2 * rows.any(1).sum()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v, c, m: (v[:1], c[:1], m[:1]), "two or more views"),
        (lambda v, c, m: ([v[0], v[1][:50], v[2]], c, m), "of one size"),
        (lambda v, c, m: (v, c[:2], m), "3 × 4 camera"),
        (lambda v, c, m: (v, 0 * c, m), "invertible"),
        (lambda v, c, m: (v, c, None), "give Views its `masks`"),
        (lambda v, c, m: (v, c, m / 2), "whole numbers"),
        (lambda v, c, m: (v, c, m + 40), "from 0"),
    ],
)
def test_unusable_views(encoder, change, message):
    sensed = shared_stage().sense(draw_scene(Random(0), 3), VIEW_KEYS)
    with pytest.raises(InputError, match=message):
        encoder.prepare(Views(*change(*sensed.values())))


def test_training_sees_no_masks(monkeypatch):
    recipe, stage = read_recipe("osrt").model_copy(update={"rows": 2}), shared_stage()
    views = stage.views
    monkeypatch.setattr(stage, "views", lambda *arguments: views(*arguments) | {"view_masks": None})
    assert lesson.batch(recipe, 0).colours.shape == (2, recipe.rays, 3)


@pytest.mark.usefixtures("small_shards")
@pytest.mark.slow
def test_a_trained_osrt_goes_frozen_into_a_planner(cli):
    Path("mine.toml").write_text('extends = "osrt"\nrows = 1\nosrt.width = 8\ntraining.microbatches = 1')
    cli.ok("train", "mine.toml", "--out", "mine", "--steps", 1)
    Path("planner.toml").write_text(
        'extends = "tamp-osrt"\nmodel.encoders.scene.weights = "mine"\n'
        "model.decoder = {layers=1, width=16, heads=2, head_size=8, vocabulary=1024, context=128}\n"
        "batch = { rows = 8, validation_batches = 1 }\nsources.tamp.tasks = { q1 = 1 }"
    )
    cli.ok("train", "planner.toml", "--out", "planner", "--steps", 2)
    trained = palme.load("planner").variables()
    for name, weights in storage.variables(palme.load_osrt("mine")).items():
        assert (trained[f"encoders.scene.osrt.{name}"][...] == weights[...]).all()


def test_one_command_scores_and_draws(cli):
    rows = cli.json("views", "--scenes", 4, "--picture", "views.png")["rows"]
    assert min(row["fg_ari"] for row in rows[:3]) > 0.75 > max(row["fg_ari"] for row in rows[3:])
    assert Image.open("views.png").width > 1000
    assert ".png" in cli.error("views", "--picture", "views.xyz")
