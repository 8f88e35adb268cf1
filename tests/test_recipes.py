import json
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

import palme
from palme import storage
from palme_experiments.training.recipe import bundled_recipes, earlier_stages, read_recipe
from palme_experiments.training.run import prepare, run_recipe
from palme_policies.push.network import load_network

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
    run_recipe(read_recipe("r.toml"), Path("whole"), workers=1)  # as on an accelerator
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


@pytest.mark.usefixtures("small_shards")
def test_a_lone_question_that_is_too_long_is_refused_before_the_first_step(cli):
    lone = "scenes = 32\none_question = true\ntasks = { locate = 31, q4 = 1 }"
    lone += "\nbatch = { rows = 4, length = 24 }"  # the first scene's fits
    Path("r.toml").write_text(RECIPE.replace("scenes = 5\ntasks = { q3 = 1 }", lone))
    assert "sources.pixels: An example has 25" in cli.error("train", "r.toml", "--out", "run")


@pytest.mark.usefixtures("small_shards")
def test_a_validation_example_that_is_too_long_is_refused_before_the_first_step(cli):
    lone = "scenes = 1\none_question = true\ntasks = { locate = 1 }\nbatch = { rows = 32, length = 16 }"
    Path("r.toml").write_text(RECIPE.replace("scenes = 5\ntasks = { q3 = 1 }", lone))
    assert "sources.pixels, validation set locate: " in cli.error("train", "r.toml", "--out", "run")
    assert not Path("run/metrics.jsonl").exists()


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "plain.toml").write_text(RECIPE)
    (tmp_path / "windows.toml").write_text(RECIPE, "utf-8-sig", newline="\r\n")
    assert read_recipe(str(tmp_path / "windows.toml")) == read_recipe(str(tmp_path / "plain.toml"))


def test_the_bundled_model_has_the_shape_and_tokenizer_of_its_recipe(small, tokenizer):
    recipes = {name: read_recipe(name) for name in bundled_recipes()}
    first = earlier_stages(recipes["small"].model)[-1].model
    board = palme.ObjectsConfig(detector=recipes["push"].policy.detector)
    assert small.config == palme.ModelConfig(
        decoder=first.decoder, encoders=first.encoders | {"board": board}
    )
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


BOARD = """
[model]
continues = "r.toml"
encoders.board = { type = "objects", detector = "push" }

[batch]
rows = 2
length = 64
validation_batches = 1

[training]
steps = 4
optimizer = { name = "adamw", weight_decay = 0.5 }

[sources.pixels]
type = "tamp"
scenes = 5
tasks = { q3 = 1 }

[sources.board]
type = "language-table"
batch = { rows = 3, length = 72 }
tasks = { sort = 1 }
"""


@pytest.mark.usefixtures("small_shards")
@pytest.mark.slow
def test_a_recipe_continues_another_with_a_new_encoder_and_robot(cli):
    Path("r.toml").write_text(RECIPE)
    Path("board.toml").write_text(BOARD)
    model, batch_at, _ = prepare(read_recipe("board.toml"), Path("run"))
    first = palme.load("run/first-stage")
    assert all((model.variables()[name][...] == old[...]).all() for name, old in first.variables().items())
    turns = {(batch.scored.shape, *batch.inputs.observations) for batch in map(batch_at, range(4))}
    assert turns == {((2, 64), "image"), ((3, 72), "board")}

    shutil.rmtree("run")
    cli.ok("train", "board.toml", "--out", "run", "--steps", 2)
    cli.ok("train", "board.toml", "--out", "run")
    trained = palme.load("run").variables()
    for name, weights in storage.variables(load_network("push")[2].detector).items():
        assert (trained[f"encoders.board.detector.{name}"][...] == weights[...]).all()  # despite weight decay
    name = "encoders.board.projector.kernel"
    assert (trained[name][...] != model.variables()[name][...]).any()

    Path("loop.toml").write_text(BOARD.replace("r.toml", "loop.toml"))
    assert "leads back to it" in cli.error("train", "loop.toml", "--out", "loop")


def test_a_run_from_before_a_setting_existed_still_resumes(cli):
    phase = '[[phases]]\nafter = 2\nsources.pixels = { type = "tamp", scenes = 5, tasks = { q4 = 1 } }'
    Path("r.toml").write_text(RECIPE + phase)
    cli.ok("train", "r.toml", "--out", "run", "--steps", 1)
    stored = json.loads(Path("run/recipe.json").read_text())
    for source in (*stored["sources"].values(), *stored["phases"][0]["sources"].values()):
        del source["batch"], source["alike"], source["one_question"]
    del stored["model"]["phrases"], stored["model"]["encoders"]["state"]["referrals"]
    Path("run/recipe.json").write_text(json.dumps(stored))
    cli.ok("train", "r.toml", "--out", "run", "--steps", 2)
    assert json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])["step"] == 2
