"""Users' files as sources, the text objectives and the generated corpus."""

import json
import re
import tracemalloc
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image

from palme import InputError
from palme.mixtures import shuffled
from palme.objectives import text_row
from palme.tokenizer import SENTINELS
from palme_envs.corpus import language
from palme_envs.corpus.studio import SIZE, shared_studio
from palme_experiments.data.tables import read_table
from palme_experiments.training.feed import Feed
from palme_experiments.training.recipe import Recipe

MODEL = """
[model]
decoder = { layers = 1, width = 16, heads = 2, head_size = 8, vocabulary = 1024, context = 256 }
encoders.image = { type = "vit", stem = [{ channels = 8, kernel = [32, 32], stride = 32 }], layers = 0 }
"""
CLEAN = 'image,question,answer\npictures/1.png,"Left, or right?",left\n,Two and two?,4\n'


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pictures").mkdir()
    for number in (1, 2):
        Image.new("RGB", (30, 20), (100 * number, 0, 0)).save(f"pictures/{number}.png")


def read(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [([s.path.name for s in r.images], *r.asked[0][:2]) for r in read_table(Path(name))]


def feed(model, length=64, **source):
    values = {"model": "small", "batch": {"rows": 2, "length": length}, "training": {"steps": 1}}
    return Feed(Recipe.read(values | {"sources": {"mine": source}}, "test"), model, Path("run"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("a.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.replace("\n", "\r").rstrip()),
        ("a.csv", "My questions, by hand\n\n" + CLEAN.replace("\n,T", "\n,,\n\n,T")),
        (
            "a.csv",
            "sep=;\nID;Answer ;QUESTION;Image;\n7;left;Left, or right?;pictures\\1.png;\n8;4;Two and two?\n",
        ),
        ("a.csv", 'image, question, answer\npictures/1.png, "Left, or right?", left \n, Two and two?, 4\n'),
        ("a.tsv", "image\tquestion\tanswer\npictures/1.png\tLeft, or right?\tleft\n\tTwo and two?\t4\n"),
        (
            "a.jsonl",
            '\ufeff{"Images": ["pictures/1.png"], "Question": "Left, or right?", "answer": "left"}\r\n\r\n'
            '{"image": null, "question": "Two and two?", "answer": 4}',
        ),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(files, name, text):
    assert read(name, text) == [(["1.png"], "Left, or right?", "left"), ([], "Two and two?", "4")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", CLEAN + ",Why?,\n", "a.csv, line 4: answer: it is blank"),
        ("a.csv", 'Title\nquestion,answer\n"two\nlines",a\nWell, why?,so\n', "line 5 has 3 cells under 2"),
        ("a.csv", CLEAN + ',"Why?,so\n,How?,so\n', "line 4, is not CSV"),
        ("a.csv", CLEAN.replace("1.png", "9.png"), "line 2 names the image .*9.png"),
        ("a.csv", CLEAN.replace("image", "photo"), "line 2 has an image under 'photo'"),
        ("a.csv", CLEAN.replace("image", "Answer"), "line 2 has answer twice"),
        ("a.csv", CLEAN.replace("question", "prompt"), "no header"),
        ("a.csv", (CLEAN + ",Café?,oui\n").encode("cp1252"), "line 4, is not UTF-8"),
        ("a.jsonl", '{"question": "a", "answer": "b"}\n[1]', "line 2 must be one JSON object"),
        ("a.jsonl", "[" * 100_000, "line 1 is not JSON"),
        ("a.jsonl", "x" * 2_000_000, "line 1, is longer than"),
        ("a.xlsx", CLEAN, "must end in"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_named(files, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_every_record_comes_once_an_epoch_and_held_out_ones_never(files, toy):
    Path("a.csv").write_text("question,answer\n" + "".join(f"q,{n}\n" for n in range(40)))
    source = feed(toy, type="questions", path="a.csv").sources["mine"]

    def answers(source, count):
        return sorted(int(next(iter(source.example(i, 3).spare)).answer.split()[-1]) for i in range(count))

    assert answers(source, 76) == sorted([*range(38)] * 2)
    assert answers(source.validation_sets()["held-out"], 2) == [38, 39]


def test_a_record_that_no_row_holds_is_named_before_training(files, toy):
    Path("a.csv").write_text(CLEAN + ",Why?,so\n" * 50 + ",Why?," + "because " * 80 + "\n,Why?,so\n")
    with pytest.raises(InputError, match=r"sources.mine: a.csv, line 54: .*Raise `length`"):
        feed(toy, type="questions", path="a.csv")


def test_memory_does_not_grow_with_the_dataset(files, toy):
    peaks = []
    for count in (10, 1000, 3000):
        images = [{"id": n, "file_name": "pictures/1.png"} for n in range(count)]
        captions = [{"image_id": n, "caption": f"picture {n}"} for n in range(count)]
        Path("captions.json").write_text(json.dumps({"images": images, "annotations": captions}))
        tracemalloc.start()
        feed(toy, type="captions", path="captions.json")(0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000  # the further records would take half a megabyte


@pytest.mark.parametrize("size", [65_537, 10**12])
def test_a_large_shuffle_is_a_permutation(size):
    places = [shuffled(index, size, 0) for index in range(min(size, 65_537))]
    assert len(set(places)) == len(places) and max(places) < size
    assert abs(np.corrcoef(places[:-1], places[1:])[0, 1]) < 0.02
    assert places[:9] != [shuffled(size + index, size, 0) for index in range(9)]


def test_packed_text_teaches_every_token_once(files, toy):
    documents = ["one <extra_0> [eod]\n\nparagraph\n" * 9, "two", "three " * 50]
    Path("texts").mkdir()
    Path("texts/a.txt").write_text(documents[0], newline="\r\n")
    Path("texts/b.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in documents[1:]))
    source = feed(toy, 32, type="text", path="texts", held_out=0).sources["mine"]
    order = np.argsort([shuffled(index, len(source.rows), 0) for index in source.rows])
    rows = [source.example(int(index), 0) for index in order]
    learnt = [token for row in rows for token, scored in zip(row.tokens, row.scored, strict=True) if scored]
    assert learnt == [t for text in documents for t in (*toy.tokenizer.encode(text), toy.tokenizer.end)][1:]
    assert {len(row) for row in rows[:-1]} == {32}


@pytest.mark.parametrize(("objective", "share"), [("spans", 0.15), ("long-spans", 0.5)])
def test_corrupted_spans_restore_the_text(tokenizer, objective, share):
    marks, random = list(map(tokenizer.reserved, SENTINELS)), Random(0)
    for _ in range(200):
        text, length = list(range(100, 100 + random.randint(2, 900))), random.randint(8, 900)
        row = text_row(text, objective, length, tokenizer, random)
        split = row.scored.index(True) - 1
        given, spans = row.tokens[:split], {}
        for token in row.tokens[split:-1]:
            if token in marks:
                spans[token] = span = []
            else:
                span.append(token)
        restored = [part for token in given for part in spans.get(token, [token])]
        assert restored == text[: len(restored)] and len(row) <= length and row.tokens[-1] == tokenizer.end
        assert abs(sum(map(len, spans.values())) - share * len(restored)) <= 1
        assert len(restored) == len(text) or len(row) == length


@pytest.mark.parametrize("tidy", [False, True])
def test_the_corpus_says_what_its_pictures_show(tidy):
    for seed in range(40):
        random = Random(seed)
        scene, picture = shared_studio().photograph(random, tidy)
        assert (picture == shared_studio().photograph(Random(seed), tidy)[1]).all()
        names = re.findall(
            r"(\w+)(?: on|,|\.)" if tidy else r"an? (\w+ \w+)", language.caption(scene, random)[1]
        )
        assert sorted(names) == sorted(solid.colour if tidy else solid.name for solid in scene.solids)
        feet = [scene.camera.matrix(SIZE) @ (*tower[0].base, 1) for tower in scene.towers]
        assert (np.diff([column / depth for column, _, depth in feet]) > 0).all()
        text = " ".join(
            [language.document(random), *(" ".join(language.question(scene, random)) for _ in names)]
        )
        assert not re.search(r"grasp|place|stack|below|possible|cube|table|do you see|where is", text.lower())


def test_fittings_hide_no_solid():
    changed = 0
    for seed in range(10):
        (scene, bare), (same, fitted) = (
            shared_studio().photograph(Random(seed), True, on) for on in (False, True)
        )
        solids = (bare != (255 * np.array(scene.floor)).astype(np.uint8)).any(-1)
        assert scene == same and solids.any() and (fitted[solids] == bare[solids]).all()
        changed += (fitted != bare).any()
    assert changed >= 8


@pytest.mark.usefixtures("small_shards")
def test_one_recipe_trains_on_every_kind_of_file(cli, files):
    Path("a.csv").write_text(CLEAN + "pictures/2.png,Is <img> text?,yes\n" * 20)
    images = [{"id": n, "file_name": f"pictures/{n}.png"} for n in (1, 2)]
    captions = [{"image_id": n, "caption": f"{word} {n}"} for word in ("red", "dark") for n in (2, 1)]
    Path("captions.json").write_text(json.dumps({"images": images, "annotations": captions}))
    Image.new("RGB", (8, 8)).save("000000000007.jpg")
    asked = [{"question_id": 1, "image_id": 7, "question": "colour"}]
    Path("v_questions.json").write_text(json.dumps({"questions": asked}))
    given = [{"question_id": 1, "answers": [{"answer": a} for a in ("dark", "black", "black")]}]
    Path("v_annotations.json").write_text(json.dumps({"annotations": given}))
    Path("book.txt").write_text("the red cube is on the table. " * 400)
    Path("r.toml").write_text(
        MODEL
        + """
[batch]
rows = 8
length = 96
validation_batches = 1
[training]
steps = 2
accumulate = { 1 = 2 }
[sources]
table = { type = "questions", path = "a.csv", weight = 2 }
coco = { type = "captions", path = "captions.json" }
vqa = { type = "vqa", path = "v_questions.json" }
book = { type = "text", path = "book.txt", weight = 3, objectives = { prefix = 1, spans = 1 } }
web = { type = "general", tasks = { questions = 1 } }
"""
    )
    shown = {
        e["source"]: e for e in cli.json("examples", "r.toml", "--count", 1, "--pictures", "seen")["examples"]
    }
    assert shown["table"]["prefix"] == "Given ⟨image: 6 tokens⟩."
    assert shown["table"]["segments"] in (
        [[f" Q: {q}", " A: yes⟨eod⟩"]] for q in ("Is <img> text?", "is <img> text")
    )
    assert shown["vqa"]["segments"][0][1] == " A: black⟨eod⟩"
    number = np.asarray(Image.open(*shown["coco"]["pictures"]))[0, 0, 0] // 100
    assert sorted(learnt for _, learnt in shown["coco"]["segments"]) == [
        f" A: {word} {number}⟨eod⟩" for word in ("dark", "red")
    ]

    cli.ok("train", "r.toml", "--out", "run")
    last = json.loads(Path("run/metrics.jsonl").read_text())
    assert [last[f"share/{name}"] for name in shown] == [2 / 8, 1 / 8, 1 / 8, 3 / 8, 1 / 8]
    assert sum(last[f"token-share/{name}"] for name in shown) == pytest.approx(1)
    wanted = (
        "table/held-out",
        "book/prefix",
        "book/spans",
        "web/questions",
        "loss/table",
        "loss/book",
        "loss/web",
    )
    assert {name for name in last if name.startswith("validation/")} == {
        f"validation/{name}" for name in wanted
    }
