import json
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from palme.trainer import TrainingConfig
from palme_experiments.evaluation.episode import Decision
from palme_experiments.evaluation.suites import SUITES
from palme_experiments.reporting.docs import with_current_tables
from palme_experiments.training.recipe import read_recipe
from palme_experiments.training.run import prepare
from palme_policies import Agent, PushPolicy

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "experiments/results"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs/results.md"])
def test_tables_come_from_the_stored_results(page):
    text = page.read_text()
    assert "<!-- end -->" in text
    assert with_current_tables(text, RESULTS) == text


def test_stored_results_come_from_the_bundled_weights(small):
    results = [json.loads(path.read_text()) for path in RESULTS.glob("*.json")]
    assert {r["model_hash"] for r in results if r.get("model") == "small" and r["model_hash"]} == {
        small.hash()
    }
    assert {r["policy_hash"] for r in results if r.get("policy") == "push"} == {PushPolicy.load().hash()}


def test_the_bundled_adapter_plans_and_its_results_are_its_own():
    pytest.importorskip(
        "transformers", reason="it downloads a model, so it runs only beside the parity tests"
    )
    agent = Agent.load("tamp", "smolvlm")
    results = [json.loads(path.read_text()) for path in RESULTS.glob("*.json")]
    assert {r["model_hash"] for r in results if r.get("model") == "smolvlm"} == {agent.planner.model.hash()}
    case = SUITES["tamp"].rows["p1"].case(0, "test")
    assert case.fault(Decision(plan=agent.planner.plan(case.text, case.observe(["rgb"]), ()))) is None


def test_the_kitchen_recipe_gives_plans_and_questions(small, tmp_path):
    (tmp_path / "mine.toml").write_text(*blocks("docs/kitchen.md", "toml"))
    _, batches, _ = prepare(read_recipe(str(tmp_path / "mine.toml")), tmp_path)
    batch = batches(0)
    texts = [small.tokenizer.decode(row[row > 0].tolist()) for row in batch.inputs.tokens]
    assert {text.split()[0] for text in texts} == {"Human:", "Given"} and batch.scored.any(1).all()


def test_the_data_and_scaling_examples(cli):
    Image.new("RGB", (40, 30)).save("bench.png")
    Path("questions.csv").write_text(*blocks("docs/data.md", "csv"))
    Path("mine.toml").write_text(*blocks("docs/data.md", "toml"))
    shown = cli.ok(*blocks("docs/data.md", "sh")[0].split("\n")[0].split()[1:])
    assert '» " A: holding work⟨eod⟩"' in shown and Path("seen/3-1.png").exists()
    training = TrainingConfig(steps=1, **tomllib.loads(*blocks("docs/scaling.md", "toml")))
    assert (training.mesh.devices, training.batches_in(10_001)) == (64, 20_004)


def test_the_architecture_examples(capsys):
    for block in blocks("docs/architecture.md", "python"):
        exec(block, {})
    assert capsys.readouterr().out.endswith("done True\n")


def test_the_pushing_example(capsys):
    exec(*blocks("docs/language-table.md", "python"), {})
    assert capsys.readouterr().out.endswith(" True\n")


def test_the_pretrained_examples(capsys, tmp_path):
    pytest.importorskip("transformers", reason="it downloads models, so it runs only beside the parity tests")
    exec(*blocks("docs/pretrained.md", "python"), {})
    assert re.search(r"Paris.*\(17, 49152\)", capsys.readouterr().out, re.DOTALL)
    (tmp_path / "mine.toml").write_text(*blocks("docs/pretrained.md", "toml"))
    assert read_recipe(str(tmp_path / "mine.toml")).lora == {"decoder": 16}


def test_the_training_example(cli):
    exec(*blocks("docs/training.md", "python"), {})
    assert cli.json("ask", "who are you", "--model", "runs/mine", "--max-tokens", 3)["text"]


def test_the_plug_in_examples(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text("\n".join(blocks("docs/extending.md", "python")))
    results = [cli.json(*shlex.split(command)[1:]) for command in blocks("docs/extending.md", "sh")]
    assert [[row["successes"] for row in result["rows"]] for result in results] == [[2, 2], [2, 2], [8]]
