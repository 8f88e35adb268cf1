import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image
from safetensors.flax import load_file

import palme
from palme_envs.corpus.studio import shared_studio
from palme_experiments import transfer
from palme_experiments.evaluation.job import Results
from palme_experiments.reporting.transfer import Study, Trial, study_tables
from palme_experiments.training.recipe import Recipe, merged, read_recipe, recipe_values
from palme_experiments.training.tamp_source import TampSourceConfig


class Unmade(transfer._Stages):
    def at_the_table(self):
        return "transfer-table"

    def demonstrations(self, task, count):
        return {"type": "lerobot", "path": f"{task}-{count}", "weight": 1}


@pytest.fixture(scope="module")
def recipes():
    return {arm.name: Recipe.read(arm.recipe(Unmade(Path())), arm.name) for arm in transfer.ARMS}


def rows_of(recipe, source):
    share = recipe.sources[source].weight / sum(other.weight for other in recipe.sources.values())
    return round(share * recipe.training.steps * recipe.batch.rows)


def test_the_papers_arms_differ_only_as_their_names_say(recipes):
    five = {arm.name: recipes[arm.name] for arm in transfer.ARMS if arm.repeated and arm.suite == "tamp"}
    assert {
        name: (r.model == "general", r.training.frozen, len(r.sources) > 1) for name, r in five.items()
    } == {
        "frozen-alone": (True, ("decoder",), False),
        "from-nothing": (False, (), False),
        "tuned-alone": (True, (), False),
        "frozen-mixture": (True, ("decoder",), True),
        "tuned-mixture": (True, (), True),
    }
    assert five["from-nothing"].model == read_recipe("general").model
    assert len({(rows_of(r, "tamp"), r.training.optimizer) for r in five.values()}) == 1
    for recipe in (*five.values(), recipes["smolvlm-frozen"], recipes["smolvlm-lora"]):
        tamp = recipe.sources["tamp"]
        assert tamp.one_question and not recipe.phases
        assert [tamp.scenes * tamp.tasks[t] / sum(tamp.tasks.values()) for t in ("p1", "p2")] == [320, 320]


def test_the_bundled_start_has_its_recipes_shape_and_sees_what_is_on_what():
    model, recipe = palme.load("general"), read_recipe("general").model
    assert (model.config.decoder, model.config.encoders["scene"]) == (
        recipe.decoder,
        recipe.encoders["scene"],
    )
    right = 0
    for seed in range(20):
        scene, picture = shared_studio().photograph(Random(f"unseen {seed}"), tidy=True)
        said = model.generate(["Given ", picture, ". Q: name the colours A:"], max_tokens=20).text
        towers = {" on ".join(solid.colour for solid in reversed(tower)) for tower in scene.towers}
        right += set(said.strip(" .").split(", ")) == towers
    assert right >= 15


def test_only_the_demonstrations_teach_their_task(recipes):
    table = read_recipe("transfer-table")
    for stage in (table, *table.phases, recipes["sort-10-mixture"], recipes["line-1-mixture"]):
        assert not [t for t in stage.sources["language-table"].tasks if t.startswith(("sort", "line"))]
    assert recipes["line-0-mixture"].sources.keys() == table.sources.keys()
    assert rows_of(recipes["sort-40-alone"], "sort") == rows_of(recipes["sort-40-mixture"], "sort")


@pytest.mark.usefixtures("small_shards")
def test_jitter_changes_frames_but_no_answer_nor_a_frame_whose_places_are_asked(small, tmp_path):
    config = TampSourceConfig(type="tamp", scenes=8, one_question=True, tasks={"p2": 1, "q2": 1})
    still, moved = (config.model_copy(update={"jitter": on}).build(tmp_path, small) for on in (False, True))
    for index in range(16):
        before, after = still.example(index, 0), moved.example(index, 0)
        [pair] = pairs = [*before.pairs, *before.spare]
        assert [*after.pairs, *after.spare] == pairs
        assert np.array_equal(before.prefix[1], after.prefix[1]) == ("of the table" in pair.answer)


def test_the_interval_covers_training_seeds_and_scenes():
    def trial(seed, p1, p2):
        rows = [
            {"task": task, "successes": count, "episodes": 10, "ci95": (0, 1)}
            for task, count in (("p1", p1), ("p2", p2))
        ]
        results = Results(suite="tamp", inputs=(), policy_inputs=(), model_hash="", versions={}, rows=rows)
        return Trial(arm="tuned-alone", training_seed=seed, results=results)

    (table,) = study_tables(Study(trials=[trial(0, 5, 3), trial(1, 6, 4), trial(2, 7, 5)]))
    # t(2) = 4.303, and the standard error is 0.1 / sqrt(3).
    assert table.rows == [
        ["tuned-alone", "p1: 5, 6, 7 of 10; p2: 3, 4, 5 of 10", "50.0% [25.2, 74.8]", "48.6%"]
    ]
    # Wilson's upper bound for none of 20 is z² / (20 + z²).
    (table,) = study_tables(Study(trials=[trial(seed, 0, 0) for seed in range(3)]))
    assert table.rows[0][2] == "0.0% [0.0, 16.1]"


@pytest.mark.usefixtures("small_shards")
@pytest.mark.slow
def test_an_arm_starts_from_the_shared_pretraining(cli, monkeypatch):
    def short(name):
        decoder = {"layers": 1, "width": 16, "heads": 2, "head_size": 8, "vocabulary": 1024, "context": 256}
        changes = {"training": {"steps": 2, "microbatches": 1}, "batch": {"rows": 2, "validation_batches": 1}}
        return merged(
            recipe_values(name), changes | ({"model": {"decoder": decoder}} if name == "general" else {})
        )

    monkeypatch.setattr(transfer, "recipe_values", short)
    command = "transfer", "--out", "study", "--episodes", 2, "--seeds", 1, "--arms", "frozen-alone"
    assert "must train a new model" in cli.error(*command, "--pretraining", "transfer")
    command += "--pretraining", "general"
    assert "frozen-alone" in cli.ok(*command)
    before, after = (
        load_file(f"study/models/{n}/model.safetensors") for n in ("general", "frozen-alone-seed-0")
    )
    changed = {name.split(".")[0] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"encoders"}
    (trial,) = json.loads(Path("study/transfer.json").read_text())["trials"]
    assert [(row["task"], row["episodes"]) for row in trial["results"]["rows"]] == [("p1", 2), ("p2", 2)]
    assert Image.open("study/transfer.png").width > 500
    assert "no arm" in cli.error("transfer", "--out", "study", "--arms", "magic")
