"""Sentences of text and observations, and their packing into rows of tokens."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from palme.tokenizer import Tokenizer
from palme_encoders.encoder import Encoder
from palme_encoders.errors import InputError

Sentence = Sequence[Any]  # strings and observations, in reading order
PLACEHOLDER = "<img>"
PADDING, PREFIX = -1, 0


def interleave(template: str, observations: Sequence[Any]) -> Sentence:
    """Puts an observation at each `<img>`. Keep users' text out of the template: add it as its own part."""
    texts = template.split(PLACEHOLDER)
    if len(texts) - 1 != len(observations):
        raise InputError(
            f"The text has {len(texts) - 1} {PLACEHOLDER} placeholder(s), "
            f"but {len(observations)} image(s) were given."
        )
    return [*itertools.chain.from_iterable(zip(texts, observations, strict=False)), texts[-1]]


def bucket(size: int, smallest: int = 1) -> int:
    """The next power of two, so that few shapes are ever compiled."""
    return max(smallest, 1 << (size - 1).bit_length()) if size else 0


class Placed(NamedTuple):
    encoder: str
    start: int
    prepared: np.ndarray


@dataclass
class Row:
    """A prefix, then any number of segments that each see the prefix and themselves."""

    tokens: list[int] = field(default_factory=list)
    segments: list[int] = field(default_factory=list)
    scored: list[bool] = field(default_factory=list)
    observations: list[Placed] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.tokens)

    def append(self, tokens: Sequence[int], segment: int = PREFIX, scored: bool = False) -> None:
        self.tokens += tokens
        self.segments += [segment] * len(tokens)
        self.scored += [scored] * len(tokens)


class Batch(NamedTuple):
    tokens: Any  # [rows, length] word ids
    segments: Any  # [rows, length] PADDING, PREFIX or a segment's number
    observed: Any  # [rows, length] an index into the row's encoded tokens, or -1 for a word
    observations: dict[str, Any]  # encoder name -> [rows, slots, ...]


def read_sentence(sentence: Sentence, tokenizer: Tokenizer, encoders: Mapping[str, Encoder]) -> Row:
    row = Row()
    parts = [sentence] if isinstance(sentence, str) else sentence
    for is_text, group in itertools.groupby(parts, lambda part: isinstance(part, str)):
        if is_text:
            row.append(tokenizer.encode("".join(group)))
            continue
        for observation in group:
            name = next((name for name, encoder in encoders.items() if encoder.accepts(observation)), None)
            if name is None:
                raise InputError(
                    f"This model has no encoder for a {type(observation).__name__}. "
                    f"Its encoders: {', '.join(encoders) or 'none'}."
                )
            row.observations.append(Placed(name, len(row), encoders[name].prepare(observation)))
            row.append([0] * encoders[name].tokens)
    return row


def collate(rows: Sequence[Row], length: int, encoders: Mapping[str, Encoder]) -> Batch:
    tokens = np.zeros((len(rows), length), np.int32)
    segments, observed = np.full_like(tokens, PADDING), np.full_like(tokens, -1)
    for index, row in enumerate(rows):
        tokens[index, : len(row)], segments[index, : len(row)] = row.tokens, row.segments
    observations, offset = {}, 0
    for name in sorted(encoders):
        placed = [[item for item in row.observations if item.encoder == name] for row in rows]
        if not any(placed):
            continue
        slots, size = bucket(max(map(len, placed))), encoders[name].tokens
        sample = next(items[0].prepared for items in placed if items)
        observations[name] = np.zeros((len(rows), slots, *sample.shape), sample.dtype)
        for index, items in enumerate(placed):
            for slot, item in enumerate(items):
                observations[name][index, slot] = item.prepared
                observed[index, item.start : item.start + size] = offset + slot * size + np.arange(size)
        offset += slots * size
    return Batch(tokens, segments, observed, observations)
