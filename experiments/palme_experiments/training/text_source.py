"""Plain text, packed into full rows."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import ClassVar, Literal

import numpy as np
import pydantic
from pydantic import Field, PositiveFloat

from palme import InputError, Model
from palme.mixtures import shuffled
from palme.objectives import Objective, text_row
from palme.sentences import Row
from palme.tokenizer import AnyTokenizer
from palme_experiments.data.index import made_once
from palme_experiments.data.parsing import json_lines, lines, validated
from palme_experiments.training.sources import FilesConfig, Source

_LINES_AT_ONCE, _SHORTEST_ROW = 256, 8


class _Document(pydantic.BaseModel):
    text: str


class TextSourceConfig(FilesConfig):
    type: Literal["text"]
    objectives: dict[Objective, PositiveFloat] = Field(default={"causal": 1.0}, min_length=1)
    judged_by: ClassVar = "tokens"

    def build(self, folder: Path, model: Model) -> TextSource:
        if self.shape.length < _SHORTEST_ROW:
            raise InputError(f"Text needs rows of at least {_SHORTEST_ROW} tokens. Raise `length`.")
        files, tokenizer = self.files(".txt", ".md", ".jsonl"), model.tokenizer

        def make(path: Path) -> None:
            with path.open("wb") as stream:
                for tokens in itertools.chain.from_iterable(_tokens(file, tokenizer) for file in files):
                    stream.write(np.array(tokens, np.uint32).tobytes())

        path = made_once(folder / "data", files, (self.type, model.tokenizer_hash()), make)
        # Each row begins with the last token of the one before, which it cannot predict.
        if (rows := -(-(path.stat().st_size // 4 - 1) // (self.shape.length - 1))) < 1:
            raise InputError(f"{self.path} holds no text.")
        return TextSource(self, tokenizer, np.memmap(path, np.uint32, "r"), *self.split(rows))


def _tokens(file: Path, tokenizer: AnyTokenizer) -> Iterator[list[int]]:
    """A text file is one document. In JSON Lines, each line's `text` is one."""
    if file.suffix.lower() == ".jsonl":
        for origin, values in json_lines(file):
            if text := validated(_Document, values, origin).text:
                yield [*tokenizer.encode(text, True), tokenizer.end]
        return
    remaining, opens = lines(file), True
    while text := "".join(itertools.islice(remaining, _LINES_AT_ONCE)):
        yield tokenizer.encode(text, opens)
        opens = False
    yield [] if opens else [tokenizer.end]


@dataclass(frozen=True)
class TextSource(Source):
    config: TextSourceConfig
    tokenizer: AnyTokenizer
    tokens: np.ndarray
    rows: range
    held_out: range

    def example(self, index: int, seed: int) -> Row:
        random, objectives = Random(f"text {seed} {index}"), self.config.objectives
        objective = random.choices(list(objectives), list(objectives.values()))[0]
        return self._row(self.rows[shuffled(index, len(self.rows), seed)], objective, random)

    def _row(self, number: int, objective: Objective, random: Random) -> Row:
        length = self.config.shape.length
        tokens = self.tokens[number * (length - 1) :][:length].tolist()
        return text_row(tokens, objective, length, self.tokenizer, random)

    def hardest(self, seed: int) -> list[Row]:
        return [self._row(0, objective, Random(seed)) for objective in self.config.objectives]

    def validation_sets(self) -> dict[str, TextSource]:
        return {
            name: replace(
                self, config=self.config.model_copy(update={"objectives": {name: 1}}), rows=self.held_out
            )
            for name in (self.config.objectives if self.held_out else ())
        }
