"""Users' files, checked and indexed for training, beside a library that only parses them."""

import csv
import functools
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import av
from PIL import Image
from pydantic import TypeAdapter

import palme
from palme_experiments import collection
from palme_experiments.benchmarks.measure import Row, row, seconds
from palme_experiments.evaluation.job import Job
from palme_experiments.training.recipe import AnySource

_WORDS = "the a red small cup is on beside under table what where which left box two of and".split()  # noqa: SIM905
_PICTURE = "000000000001.jpg"


def _write_files(folder: Path, count: int) -> Iterator[tuple[str, str, Path, str, Callable[[], Any]]]:
    """For each format: its name, its source's type, the file, and a parser's name and call."""
    random = Random(count)
    texts = [" ".join(random.choices(_WORDS, k=12)) for _ in range(count)]
    Image.new("RGB", (96, 64)).save(folder / _PICTURE)

    def written(name: str, content: Any) -> Path:
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return folder / name

    table = written("table.csv", "image,question,answer\n" + "".join(f"{_PICTURE},{t},yes\n" for t in texts))
    yield "CSV", "questions", table, "csv", lambda: list(csv.DictReader(table.read_text().splitlines()))
    records = [{"image": _PICTURE, "question": text, "answer": "yes", "text": text} for text in texts]
    lines = written("lines.jsonl", "\n".join(map(json.dumps, records)))
    for name, kind in (("JSON Lines", "questions"), ("text", "text")):
        yield name, kind, lines, "json", lambda: list(map(json.loads, lines.read_text().splitlines()))
    images = [{"id": n, "file_name": _PICTURE} for n in range(count)]
    captions = [{"image_id": n, "caption": text} for n, text in enumerate(texts)]
    coco = written("captions.json", {"images": images, "annotations": captions})
    yield "COCO", "captions", coco, "json", lambda: json.loads(coco.read_text())
    questions = [{"question_id": n, "image_id": 1, "question": text} for n, text in enumerate(texts)]
    answers = [{"question_id": n, "answers": [{"answer": "yes"}] * 10} for n in range(count)]
    vqa = (
        written("questions.json", {"questions": questions}),
        written("annotations.json", {"annotations": answers}),
    )
    yield "VQA", "vqa", vqa[0], "json", lambda: [json.loads(file.read_text()) for file in vqa]


def _source(kind: str, path: Path, model: palme.Model, store: Path) -> Any:
    config: Any = TypeAdapter(AnySource).validate_python({"type": kind, "path": str(path)})
    return config.build(Path(tempfile.mkdtemp(dir=store)), model)


def _lerobot(folder: Path, episodes: int, model: palme.Model) -> Row:
    job = Job(suite="language-table", only=("sort",), planner="oracle", policy="scripted", episodes=episodes)
    collection.collect(job.model_copy(update={"split": "train"}), folder)
    source, video = _source("lerobot", folder, model, folder.parent), next(folder.rglob("*.mp4"))
    rate = 200 / seconds(lambda: [source.example(index, 0) for index in range(200)], 1, 0)
    with av.open(video) as opened:
        frames = opened.streams.video[0].frames
        limit = frames / seconds(
            lambda: sum(f.to_ndarray(format="rgb24").size for f in opened.decode(video=0)), 1, 0
        )
    return row(f"shuffled frames of {episodes} LeRobot episodes", rate, "frames/s", "av, in order", limit)


def measure() -> list[Row]:
    rows, model = [], palme.load("small")
    with tempfile.TemporaryDirectory() as name:
        for count in (2000, 20_000):
            for form, kind, file, parser, parse in _write_files(Path(name), count):
                rate = count / seconds(functools.partial(_source, kind, file, model, Path(name)), 1, 0)
                limit = count / seconds(parse, 3, 0)
                rows.append(row(f"indexing {count:,} records of {form}", rate, "records/s", parser, limit))
        return rows + [_lerobot(Path(name, f"demos-{count}"), count, model) for count in (2, 20)]
