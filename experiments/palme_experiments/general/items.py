"""Captions in COCO's form, questions in VQA's, and text tasks in llm-foundry's."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import pydantic

from palme_encoders.errors import InputError

Text = Annotated[str, pydantic.StringConstraints(pattern=r"\S")]
Record = TypeVar("Record", bound=pydantic.BaseModel)


class Picture(NamedTuple):
    image: Path
    question: str  # empty where a caption is wanted
    references: list[str]


class Choice(NamedTuple):
    """With one option, it must be what greedy decoding gives. With several, `gold` must be the likeliest."""

    options: list[tuple[str, str]]  # a context and its continuation
    gold: int


class _Image(pydantic.BaseModel):
    id: int | str
    file_name: str


class _Caption(pydantic.BaseModel):
    image_id: int | str
    caption: Text


class _Captions(pydantic.BaseModel):
    images: list[_Image]
    annotations: list[_Caption]


class _Answer(pydantic.BaseModel):
    answer: str


class _Annotation(pydantic.BaseModel):
    question_id: int
    answers: list[_Answer] = pydantic.Field(min_length=2)


class _Annotations(pydantic.BaseModel):
    annotations: list[_Annotation]


class _Question(pydantic.BaseModel):
    question_id: int
    image_id: int
    question: Text


class _Questions(pydantic.BaseModel):
    data_subtype: str = ""
    questions: list[_Question]


class _TextTask(pydantic.BaseModel):
    context: Text | None = pydantic.Field(None, validation_alias=pydantic.AliasChoices("context", "query"))
    context_options: list[Text] = []
    continuation: Text | None = None
    choices: list[Text] = []
    gold: pydantic.NonNegativeInt | None = None

    @property
    def options(self) -> list[tuple[str, str]]:
        contexts = self.context_options or [self.context or ""] * bool(self.context)
        endings = self.choices or [self.continuation or ""] * bool(self.continuation)
        return [(context.rstrip(" "), " " + ending.lstrip(" ")) for context in contexts for ending in endings]

    @pydantic.model_validator(mode="after")
    def _is_a_task(self) -> Self:
        if not self.options:
            raise ValueError("a line needs context, query or context_options, and continuation or choices")
        if len(self.options) <= (self.gold or 0) or (self.gold is None and self.options[1:]):
            raise ValueError(
                f"gold must be the number of the right option, from 0 to {len(self.options) - 1}"
            )
        return self


def _parsed(kind: type[Record], content: str | bytes, origin: object) -> Record:
    try:
        return kind.model_validate(json.loads(content))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{origin}: {'.'.join(map(str, fault['loc'])) or 'the record'}: {fault['msg']}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not JSON: {error}") from None


def _image(file: Path, split: str, *names: str) -> Path:
    """Beside the file, or in a folder beside or above it that is named `images` or for the split."""
    folders = [
        file.parent,
        *(top / n for top in (file.parent, file.resolve().parent.parent) for n in (split, "images")),
    ]
    for path in (folder / name for folder in folders for name in names):
        if path.is_file():
            return path
    raise InputError(f"{file} names the image {names[0]}, which is not beside it nor in {split}/ or images/.")


def _captions(file: Path) -> list[Picture]:
    content, captions = _parsed(_Captions, file.read_bytes(), file), defaultdict(list)
    for annotation in content.annotations:
        captions[annotation.image_id].append(annotation.caption)
    if unmatched := captions.keys() ^ {image.id for image in content.images}:
        raise InputError(
            f"{file}: the image {unmatched.pop()!r} needs both an entry in images and a caption."
        )
    split = file.stem.rpartition("_")[2]
    return [Picture(_image(file, split, image.file_name), "", captions[image.id]) for image in content.images]


def _is_questions(file: Path) -> bool:
    return "question" in file.stem.lower()


def _questions(file: Path) -> list[Picture]:
    """`file` holds the questions or their answers. The other is beside it, with the most alike name."""
    others = [path for path in _listed(file.parent, ".json") if _is_questions(path) != _is_questions(file)]
    others = [path for path in others if _is_questions(path) or "annotation" in path.stem.lower()]
    if not others:
        wanted = "annotations" if _is_questions(file) else "questions"
        raise InputError(f"{file} needs its {wanted} beside it, in a JSON file with {wanted!r} in its name.")
    other = max(others, key=lambda path: len(set(path.stem.split("_")) & set(file.stem.split("_"))))
    asked, answered = (file, other) if _is_questions(file) else (other, file)
    content = _parsed(_Questions, asked.read_bytes(), asked)
    answers = {
        a.question_id: a.answers for a in _parsed(_Annotations, answered.read_bytes(), answered).annotations
    }
    if unmatched := answers.keys() ^ {question.question_id for question in content.questions}:
        raise InputError(f"The question {unmatched.pop()} is in only one of {asked} and {answered}.")
    split = content.data_subtype
    return [
        Picture(
            _image(file, split, f"COCO_{split}_{q.image_id:012}.jpg", f"{q.image_id:012}.jpg"),
            q.question,
            [answer.answer for answer in answers[q.question_id]],
        )
        for q in content.questions
    ]


def _text(file: Path) -> list[Choice]:
    try:
        lines = file.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8: {error}") from None
    tasks = (_parsed(_TextTask, line, f"{file}, line {n}") for n, line in enumerate(lines, 1) if line.strip())
    return [Choice(task.options, task.gold or 0) for task in tasks]


READERS: dict[str, Callable[[Path], Sequence[Any]]] = {
    "captions": _captions,
    "vqa": _questions,
    "text": _text,
}


def _listed(folder: Path, suffix: str) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() == suffix and not p.name.startswith("."))


def data_files(suite: str, paths: Sequence[str]) -> Iterator[Path]:
    """Each file that is named, and a named folder's files of the suite's kind."""
    if not paths:
        raise InputError(f"The suite {suite} needs --data, with files or a folder.")
    suffix = ".jsonl" if suite == "text" else ".json"
    for path in map(Path, paths):
        files = _listed(path, suffix) if path.is_dir() else [path]
        if path.is_dir() and suite != "text":  # COCO and VQA put other JSON files in the same folder
            files = [
                f for f in files if {"vqa": "annotation", "captions": "caption"}[suite] in f.stem.lower()
            ] or files
        if not files:
            raise InputError(f"{path} holds no {suffix} file.")
        yield from files
