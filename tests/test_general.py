import json
import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import palme
from palme_experiments.evaluation.statistics import mean_ratio_interval
from palme_experiments.evaluation.suites import find_suite
from palme_experiments.general.metrics import cider, normalised_answer, vqa_accuracy
from palme_experiments.reporting.retention import Retention, retention_table

SHARED = Path(__file__).parents[2] / "shared/data"


@pytest.mark.parametrize(("agreeing", "accuracy"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_vqa_accuracy_has_the_published_steps(agreeing, accuracy):
    assert vqa_accuracy("Two.", ["2"] * agreeing + ["3"] * (10 - agreeing)) == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("A  dog.", "dog"),
        ("1,000", "1000"),
        ("2.5", "2.5"),
        ("t-shirt", "t shirt"),
        ("Don't", "dont"),
        ("none", "0"),
    ],
)
def test_vqa_answers_are_normalised(typed, plain):
    assert normalised_answer(typed) == plain


def test_cider_ignores_case_and_punctuation_and_gives_ten_for_the_reference():
    references = [["a man's dog isn't here"], ["two red double-decker buses drive by"]]
    scores = cider(["A man's dog isn't here.", "cats"], references)
    np.testing.assert_allclose(scores, [10, 0])
    # Four words of six: each order's cosine is √(its n-grams' share), and two missing words cost exp(-4/72).
    cosines = [math.sqrt((5 - n) / (7 - n)) for n in (1, 2, 3, 4)]
    expected = 10 * np.mean(cosines) * math.exp(-4 / 72)
    assert cider(["x", "Two red, double-decker buses!"], references)[1] == pytest.approx(expected)


@pytest.mark.skipif(not SHARED.exists(), reason="the public samples are not beside this clone")
def test_the_public_samples_are_read():
    sizes = {
        name: row.episodes
        for suite, folder in (("captions", "coco"), ("text", "text"))
        for name, row in find_suite(suite, (str(SHARED / folder),)).rows.items()
    }
    assert sizes == {"captions_val2017": 50, "lambada": 500, "piqa": 500, "winograd": 273}
    with pytest.raises(palme.InputError, match="needs its questions"):
        find_suite("vqa", (str(SHARED / "vqa"),))


def test_text_tasks_are_judged_by_the_models_own_preferences(cli, small):
    context = " Q: how to grasp the red object A:"
    likely = small.generate([context], 2).text
    lines = [
        {"context": context, "continuation": likely.strip()},
        {"context": context, "continuation": "zebra"},
        {"query": context, "choices": ["zebra", likely], "gold": 1},
        {"query": context, "choices": ["zebra", likely], "gold": 0},
        {"context_options": [context, " red blue"], "continuation": likely, "gold": 0},
    ]
    Path("mine.jsonl").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, lines)).encode())
    (row,) = cli.json("eval", "text", "--data", "mine.jsonl", "--out", "run")["rows"]
    assert (row["task"], row["successes"], row["episodes"]) == ("mine", 3, 5)


def test_the_interval_of_what_is_kept_is_paired_and_agrees_with_scipy():
    random = np.random.default_rng(0)
    before = random.random(300)
    assert mean_ratio_interval([before, before[:9]], [before / 2, before[:9]]) == pytest.approx((0.75, 0.75))
    after = before * random.random(300)
    reference = stats.bootstrap(
        (before, after), lambda a, b: b.sum() / a.sum(), paired=True, method="percentile", rng=random
    )
    assert mean_ratio_interval([before], [after]) == pytest.approx(reference.confidence_interval, abs=0.005)


def test_retention_is_the_ratio_of_two_models_scores(cli, small, toy):
    palme.save(toy, "untrained")
    context = " Q: how to grasp the red object A:"
    likely = [small.generate([context], 2).text.strip()] * 4
    Path("mine.jsonl").write_text(
        "\n".join(json.dumps({"context": context, "continuation": c}) for c in likely)
    )
    command = "retention", "--model", "untrained", "--base", "small", "--out", "kept"
    assert "at least one of --captions" in cli.error(*command)
    cli.ok(*command, "--text", "mine.jsonl")
    table = retention_table(Retention.model_validate_json(Path("kept/retention.json").read_bytes()))
    assert table.header == ("Task", "small", "untrained", "Kept")
    assert [row[-1] for row in table.rows] == ["0.0%", "0.0% [0.0, 0.0]"] and "(4/4)" in table.rows[0][1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"query": "a", "choices": ["b", "c"]}', "line 2: the record: .*gold must be"),
        ('{"query": "a", "choices": ["b", "c"], "gold": 2}', "from 0 to 1"),
        ('{"context": "a"}', "continuation or choices"),
        ('{"context": "a", "continuation": " "}', "line 2: continuation"),
        ("{", "line 2 is not JSON"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "task.jsonl").write_text('{"context": "a", "continuation": "b"}\n' + line)
    with pytest.raises(palme.InputError, match=message):
        find_suite("text", (str(tmp_path),))


def test_questions_and_captions_about_images(cli, small):
    Path("val").mkdir()
    for number in (1, 2):
        Image.new("RGB", (96, 64), "grey").save(f"val/COCO_val_{number:012}.jpg")
    said = small.generate(
        ["Given ", Path("val/COCO_val_000000000001.jpg"), ". Q: Why?\nAnswer with one word or phrase. A:"], 12
    ).text
    questions = [{"question_id": n, "image_id": n, "question": "Why?"} for n in (1, 2)]
    answers = [
        {"question_id": n, "answers": [{"answer": a} for a in [said] * n + ["<blink>"] * (10 - n)]}
        for n in (2, 1)
    ]
    Path("val_questions.json").write_text(json.dumps({"data_subtype": "val", "questions": questions}))
    Path("val_annotations.json").write_text(json.dumps({"annotations": answers}))
    (row,) = cli.json("eval", "vqa", "--data", ".", "--out", "runs/vqa")["rows"]
    assert row["accuracy"] == pytest.approx((0.3 + 0.6) / 2)

    images = [{"id": n, "file_name": f"COCO_val_{n:012}.jpg"} for n in (1, 2)]
    captions = [{"image_id": n, "caption": f"zebra {n}"} for n in (1, 2)]
    Path("captions_val.json").write_text(json.dumps({"images": images, "annotations": captions}))
    assert "CIDEr 0.000 (of 2)" in cli.ok("eval", "captions", "--data", ".", "--out", "runs/captions")
    cli.ok("report", "runs")
    assert ",accuracy,0.4" in Path("runs/report.csv").read_text()
    assert "<blink>" not in Path("runs/report.html").read_text()

    Path("val/COCO_val_000000000002.jpg").unlink()
    assert "COCO_val_000000000002.jpg" in cli.error("eval", "captions", "--data", "captions_val.json")
    assert "needs --data" in cli.error("eval", "vqa")
    assert "take --data" in cli.error("eval", "tamp", "--data", ".")
