import json
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

import palme
from palme_experiments.training.recipe import bundled_recipes, read_recipe
from palme_experiments.training.run import prepare

RECIPE = """
[model]
decoder = { layers = 1, width = 16, heads = 2, head_size = 8, vocabulary = 1024, context = 256 }
encoders.image = { type = "vit", stem = [{ channels = 8, kernel = [32, 32], stride = 32 }], layers = 0 }
encoders.state = { type = "state", features = 9, objects = 8, hidden = 8 }

[batch]
rows = 4
length = 64
validation_batches = 1

[training]
steps = 6
log_every = 1

[sources.pixels]
type = "tamp"
scenes = 5
tasks = { q3 = 1 }

[sources.poses]
type = "tamp"
observe = "state"
scenes = 5
tasks = { q2 = 1 }
"""


def contents(folder):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"
    }


def test_the_same_command_resumes_and_nothing_else_touches_the_run(cli):
    Path("r.toml").write_text(RECIPE)
    cli.ok("train", "r.toml", "--out", "whole")
    cli.ok("train", "r.toml", "--out", "parts", "--steps", 3)
    # The scenes are now on disk, so the rest must run without pybullet.
    script = (
        "import sys; sys.modules['pybullet'] = None; from palme_experiments.cli import main; sys.exit(main())"
    )
    subprocess.run([sys.executable, "-c", script, "train", "r.toml", "--out", "parts"], check=True)
    model = palme.load("parts")
    assert model.hash() == palme.load("whole").hash()
    assert model.network.encoders["state"].mean[0] > 0.3  # cubes lie at least that far from the base
    last = json.loads(Path("parts/metrics.jsonl").read_text().splitlines()[-1])
    assert {"loss/pixels", "loss/poses", "validation/pixels/q3", "validation/poses/q2"} <= last.keys()

    before = contents("parts")
    assert "training.seed was 0, now 1" in cli.error("train", "r.toml", "--out", "parts", "--seed", 1)
    with filelock.FileLock("parts/.lock"):
        assert "in use" in cli.error("train", "r.toml", "--out", "parts")
    Path("parts/checkpoints").rename("elsewhere")
    assert "no checkpoint" in cli.error("train", "r.toml", "--out", "parts")
    Path("elsewhere").rename("parts/checkpoints")
    assert contents("parts") == before


@pytest.mark.parametrize("name", ["notes.txt", "recipe.json"])
def test_a_folder_of_other_files_is_left_alone(cli, name):
    Path("mine").mkdir()
    Path("mine", name).write_text('{"flour": 2}')
    assert "other files" in cli.error("train", "tamp-quick", "--out", "mine")
    assert contents("mine") == {Path("mine", name): b'{"flour": 2}'}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps = 6", "steps = 6\nstpes = 7", "training.stpes: unknown key"),
        ("layers = 1", "layrs = 1", "layrs: unknown key"),
        ('observe = "state"', "weight = -1", "sources.poses.weight"),
        ("q3 = 1", "q9 = 1", "q9"),
        ("scenes = 5", "cubes = [2, 9]", "3 to 8 cubes"),
        ("[batch]", "[batch", "line 7"),
        ("encoders.state", "# ", "no encoder for a State"),
        ("length = 64", "length = 12", "row holds 12"),
        ("log_every = 1", "microbatches = 3", "4 rows"),
        ("vocabulary = 1024", "vocabulary = 300", "vocabulary"),
    ],
)
def test_a_bad_recipe_is_refused_by_name(cli, old, new, message):
    Path("r.toml").write_text(RECIPE.replace(old, new))
    assert message in cli.error("train", "r.toml", "--out", "run")


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "plain.toml").write_text(RECIPE)
    (tmp_path / "windows.toml").write_text(RECIPE, "utf-8-sig", newline="\r\n")
    assert read_recipe(str(tmp_path / "windows.toml")) == read_recipe(str(tmp_path / "plain.toml"))


def test_the_bundled_model_has_the_shape_and_tokenizer_of_its_recipe(small, tokenizer):
    assert {name: read_recipe(name) for name in bundled_recipes()}["small"].model == small.config
    text = "put the red cube on the pentagon, then grasp the green object"
    assert small.tokenizer.encode(text) == tokenizer.encode(text)


def test_a_phase_changes_only_the_steps_after_it(tmp_path):
    phase = '[[phases]]\nafter = 2\nsources.pixels = { type = "tamp", scenes = 5, tasks = { q4 = 1 } }'
    (tmp_path / "r.toml").write_text(RECIPE + phase)
    model, batch_at, _ = prepare(read_recipe(str(tmp_path / "r.toml")), tmp_path)
    texts = [model.tokenizer.decode(batch_at(steps_done).inputs.tokens.ravel()) for steps_done in range(4)]
    assert [("below" in text, "possible" in text) for text in texts] == [(True, False)] * 2 + [
        (False, True)
    ] * 2


def test_a_later_phase_keeps_what_an_earlier_one_changed(tmp_path):
    phases = """
[[phases]]
after = 2
sources.poses = { type = "tamp", observe = "state", scenes = 5, tasks = { locate = 1 } }
[[phases]]
after = 1
sources.pixels = { type = "tamp", scenes = 5, tasks = { q4 = 1 } }
"""
    (tmp_path / "r.toml").write_text(RECIPE + phases)
    model, batch_at, _ = prepare(read_recipe(str(tmp_path / "r.toml")), tmp_path)
    text = model.tokenizer.decode(batch_at(2).inputs.tokens.ravel()).lower()
    assert ("possible" in text, "where is" in text, "below" in text) == (True, True, False)
