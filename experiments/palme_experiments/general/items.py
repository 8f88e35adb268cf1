"""The items of the general suites: captions, visual questions, and text tasks in llm-foundry's form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import pydantic

from palme_encoders.errors import InputError
from palme_experiments.data.coco import read_captions, read_vqa
from palme_experiments.data.parsing import Text, json_lines, listed, validated


class Choice(NamedTuple):
    """With one option, it must be what greedy decoding gives. With several, `gold` must be the likeliest."""

    options: list[tuple[str, str]]  # a context and its continuation
    gold: int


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


def _text(file: Path) -> list[Choice]:
    tasks = (validated(_TextTask, values, origin) for origin, values in json_lines(file))
    return [Choice(task.options, task.gold or 0) for task in tasks]


READERS: dict[str, Callable[[Path], Iterable[Any]]] = {
    "captions": read_captions,
    "vqa": read_vqa,
    "text": _text,
}


def data_files(suite: str, paths: Sequence[str]) -> Iterator[Path]:
    """Each file that is named, and a named folder's files of the suite's kind."""
    if not paths:
        raise InputError(f"The suite {suite} needs --data, with files or a folder.")
    suffix = ".jsonl" if suite == "text" else ".json"
    for path in map(Path, paths):
        files = listed(path, suffix) if path.is_dir() else [path]
        if path.is_dir() and suite != "text":  # COCO and VQA put other JSON files in the same folder
            files = [
                f for f in files if {"vqa": "annotation", "captions": "caption"}[suite] in f.stem.lower()
            ] or files
        if not files:
            raise InputError(f"{path} holds no {suffix} file.")
        yield from files
