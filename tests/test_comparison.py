import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax

import palme
from palme_envs.tamp import oracle
from palme_envs.tamp.grammar import GRAMMAR
from palme_envs.tamp.scene import Cube, Scene
from palme_experiments import comparison
from palme_experiments.training.recipe import read_recipe
from palme_policies.saycan import SayCan

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_a_score_adds_up_the_tokens_log_probabilities(toy):
    prompt, texts = " Q: pick up red A:", [" First grasp the red object", ".", " Done."]
    for text, score in zip(texts, toy.score([prompt], texts), strict=True):
        tokens, start = toy.tokenizer.encode(text), len(toy.tokenizer.encode(prompt)) - 1
        chances = log_softmax(toy.logits([prompt + text]), -1)
        assert score == pytest.approx(sum(chances[start + i, t] for i, t in enumerate(tokens)), abs=1e-3)


class WantsRed:
    """A language model that would grasp red at once and stop."""

    tokenizer = palme.Tokenizer  # which has no chat template

    def score(self, sentence, phrases, rows):
        wanted = "." if sentence[-1].endswith("red object") else "red object"
        return np.array([3 * p.endswith(wanted) + ("table" in p) - (p in (".", " Done.")) for p in phrases])


def test_saycan_takes_the_likeliest_skill_that_is_feasible():
    red = Cube("red", 0.5, 0.0, 0.02, 0.0, 0.04)
    blue = red._replace(name="blue").on(red)
    planner = SayCan(WantsRed(), GRAMMAR, oracle.feasible, 24)
    steps = ("grasp the blue object", "place it on the table", "grasp the red object")

    def plan(scene, history):
        return planner.plan("get red", {"state": scene.to_state()}, history).skills

    first = plan(Scene((red, blue)), ())
    assert (first[0], oracle.feasible({"state": Scene((red, blue)).to_state()}, first)) == (steps[0], True)
    assert plan(Scene((red, blue.on_table(0.5, 0.2))), steps[:2]) == steps[2:]


def test_the_encoders_recipes_differ_only_in_their_encoder():
    names = ("text", "state", "vit", "token-learner", "object-vit", "osrt")
    dumps = [read_recipe(f"tamp-{name}").model_dump() for name in names]
    assert [[e["type"] for e in d["model"].pop("encoders").values()] for d in dumps[1:]] == [
        [n] for n in names[1:]
    ]
    assert all(dump == dumps[1] for dump in dumps[2:])


def test_one_line_swaps_an_encoder_and_a_loop_is_refused(cli):
    Path("swap.toml").write_text('extends = "tamp-vit"\nmodel.encoders.scene = { type = "object-vit" }')
    assert read_recipe("swap.toml").model.encoders == {"scene": palme.ObjectViTConfig()}
    Path("a.toml").write_text('extends = "b.toml"')
    Path("b.toml").write_text('extends = "a.toml"')
    assert "leads back" in cli.error("train", "a.toml", "--out", "run")


@pytest.mark.usefixtures("small_shards")
@pytest.mark.slow
def test_compare_trains_evaluates_and_resumes(cli, monkeypatch):
    decoder = {"layers": 1, "width": 16, "heads": 2, "head_size": 8, "vocabulary": 1024, "context": 256}
    short = {
        "model": {"decoder": decoder},
        "training": {"steps": 2},
        "batch": {"rows": 8, "validation_batches": 1},
    }
    arms = [arm._replace(changes=comparison.merged(arm.changes, short)) for arm in comparison.ARMS]
    monkeypatch.setattr(comparison, "ARMS", arms)
    command = "compare", "--out", "all", "--episodes", 2, "--arms"
    cli.ok(*command, "object-vit-1-percent")
    weights = Path("all/models/object-vit-1-percent/model.safetensors").read_bytes()
    cli.ok(*command, "object-vit-1-percent", "oracle")
    assert Path("all/models/object-vit-1-percent/model.safetensors").read_bytes() == weights
    table = Path("all/comparison.md").read_text()
    assert "| 3 to 5 | 1% | object-vit | 0.0% (0/2)" in table
    assert "| 24.0 / 14.7 |" in table
    assert "| 3 to 5, alike | none | oracle | 100.0% (2/2)" in table
    assert "object-vit: rgb, true masks" in table
    assert "no arm" in cli.error(*command, "sonar")
    assert "other files" in cli.error("compare", "--out", ".")


@pytest.mark.slow
def test_an_encoder_from_outside_trains_and_loads_again(cli, monkeypatch):
    # In a process of its own, so that this one never learns the type.
    script = (
        "from wrist_force import *; print(json.dumps(train_and_test(Path('run/with-sensor'), True, 130)))"
    )
    outside = os.environ | {"PYTHONPATH": str(EXAMPLES)}
    row = json.loads(subprocess.check_output([sys.executable, "-c", script], env=outside))
    assert row["successes"] > 0.85 * row["episodes"]

    assert "unknown encoder type 'force'" in cli.error("ask", "hello", "--model", "run/with-sensor")
    plugged = outside | {"PALME_ENCODERS": "wrist_force"}
    ask = sys.executable, "-m", "palme_experiments", "ask", "hello", "--model", "run/with-sensor"
    subprocess.run([*ask, "--max-tokens", "1"], env=plugged, check=True)
    monkeypatch.setenv("PALME_ENCODERS", "no_such_module")
    assert "no_such_module" in cli.error("ask", "hello")
