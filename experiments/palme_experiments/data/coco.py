"""Captions in COCO's form and questions in VQA's. Their lists are joined on disk, not in memory."""

import codecs
import contextlib
import itertools
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ijson
import pydantic
import pydantic_core

from palme_encoders.errors import InputError
from palme_experiments.data.parsing import Text, listed, validated

_CAPTION, _BRIEFLY = (
    "Write a caption of one short sentence for this image.",
    "\nAnswer with one word or phrase.",
)


class Picture(NamedTuple):
    image: Path
    question: str  # empty where a caption is wanted
    references: list[str]

    @property
    def prompt(self) -> str:
        return self.question + _BRIEFLY if self.question else _CAPTION


class _Image(pydantic.BaseModel):
    id: int | str
    file_name: str


class _Caption(pydantic.BaseModel):
    image_id: int | str
    caption: Text


class _Answer(pydantic.BaseModel):
    answer: str


class _Annotation(pydantic.BaseModel):
    question_id: int
    answers: list[_Answer] = pydantic.Field(min_length=2)


class _Question(pydantic.BaseModel):
    question_id: int
    image_id: int
    question: Text


def _values(file: Path, prefix: str) -> Iterator[Any]:
    with file.open("rb") as opened:
        try:
            yield from ijson.items(codecs.EncodedFile(opened, "utf-8", "utf-8-sig"), prefix, use_float=True)
        except (ijson.JSONError, ValueError) as error:
            raise InputError(f"{file} is not JSON in UTF-8: {' '.join(str(error).split())[:160]}") from None


def _entries[Parsed: pydantic.BaseModel](file: Path, name: str, kind: type[Parsed]) -> Iterator[Parsed]:
    count = 0
    for count, values in enumerate(_values(file, f"{name}.item"), 1):
        yield validated(kind, values, f"{file}, entry {count} of {name}")
    if not count:
        raise InputError(f"{file} has no {name}.")


def _joined(
    leading: Iterable[tuple[Any, Any]], matching: Iterable[tuple[Any, Any]], unmatched: str
) -> Iterator[tuple[Any, list[Any]]]:
    """Each leading value in its order, with the values under the same key. `unmatched` takes a lone key."""
    with contextlib.closing(sqlite3.connect("")) as tables:
        for name, pairs in (("leading", leading), ("matching", matching)):
            tables.execute(f"CREATE TABLE {name} (key BLOB, value BLOB)")
            tables.executemany(
                f"INSERT INTO {name} VALUES (?, ?)", (tuple(map(pydantic_core.to_json, p)) for p in pairs)
            )
            tables.execute(f"CREATE INDEX {name}_keys ON {name} (key)")
        for one, other in itertools.permutations(("leading", "matching")):
            for (key,) in tables.execute(f"SELECT key FROM {one} WHERE key NOT IN (SELECT key FROM {other})"):
                raise InputError(unmatched.replace("<key>", key.decode()))
        for key, value in tables.execute("SELECT key, value FROM leading ORDER BY rowid"):
            found = tables.execute("SELECT value FROM matching WHERE key = ? ORDER BY rowid", (key,))
            yield pydantic_core.from_json(value), [pydantic_core.from_json(text) for (text,) in found]


def _image_finder(file: Path, split: str) -> Callable[..., Path]:
    """Beside the file, or in a folder beside or above it that is named `images` or for the split."""
    named = (top / n for top in (file.parent, file.resolve().parent.parent) for n in (split, "images"))
    folders = [file.parent, *filter(Path.is_dir, named)]

    def image(*names: str) -> Path:
        for path in (folder / name for folder in folders for name in names):
            if path.is_file():
                return path
        raise InputError(
            f"{file} names the image {names[0]}, which is not beside it nor in {split}/ or images/."
        )

    return image


def read_captions(file: Path) -> Iterator[Picture]:
    find = _image_finder(file, file.stem.rpartition("_")[2])
    for name, captions in _joined(
        ((image.id, image.file_name) for image in _entries(file, "images", _Image)),
        ((entry.image_id, entry.caption) for entry in _entries(file, "annotations", _Caption)),
        f"{file}: the image <key> needs both an entry in images and a caption.",
    ):
        yield Picture(find(name), "", captions)


def _is_questions(file: Path) -> bool:
    return "question" in file.stem.lower()


def vqa_files(file: Path) -> tuple[Path, Path]:
    """The questions and the annotations. `file` is one; the other is beside it, with the most alike name."""
    others = [path for path in listed(file.parent, ".json") if _is_questions(path) != _is_questions(file)]
    others = [path for path in others if _is_questions(path) or "annotation" in path.stem.lower()]
    if not others:
        wanted = "annotations" if _is_questions(file) else "questions"
        raise InputError(f"{file} needs its {wanted} beside it, in a JSON file with {wanted!r} in its name.")
    other = max(others, key=lambda path: len(set(path.stem.split("_")) & set(file.stem.split("_"))))
    return (file, other) if _is_questions(file) else (other, file)


def read_vqa(file: Path) -> Iterator[Picture]:
    asked, answered = vqa_files(file)
    split = str(next(_values(asked, "data_subtype"), ""))
    annotations, find = _entries(answered, "annotations", _Annotation), _image_finder(file, split)
    for (image, question), answers in _joined(
        ((q.question_id, (q.image_id, q.question)) for q in _entries(asked, "questions", _Question)),
        ((a.question_id, [answer.answer for answer in a.answers]) for a in annotations),
        f"The question <key> is in only one of {asked} and {answered}.",
    ):
        yield Picture(find(f"COCO_{split}_{image:012}.jpg", f"{image:012}.jpg"), question, answers[-1])
