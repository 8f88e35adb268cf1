"""Sentences of text and observations, and their packing into rows of tokens."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from palme.tokenizer import AnyTokenizer
from palme_encoders.encoder import Encoder, Special
from palme_encoders.errors import InputError

Sentence = Sequence[Any]  # strings and observations, in reading order
PLACEHOLDER = "<img>"
LONGEST_TEXT = 1 << 20  # characters
PADDING, PREFIX = -1, 0
Slots = dict[str, tuple[int, Sequence[int], str]]  # encoder -> observations a row, and their shape and dtype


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


@dataclass(frozen=True)
class Numbered:
    """An observation for an encoder with referrals, whose objects get other numbers than 1, 2, 3 ..."""

    observation: Any
    numbers: Sequence[int]
    gaps: Sequence[int] = ()  # further full stops before each object, so that training varies the distances


def unnumbered(part: Any) -> Any:
    return part.observation if isinstance(part, Numbered) else part


class Placed(NamedTuple):
    encoder: str
    prepared: np.ndarray
    places: dict[int, int]  # the index of each encoded token that is used -> its place in the row


@dataclass
class Row:
    """A prefix, then any number of segments that each see themselves and the prefix before them."""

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

    def extend(self, other: Row, segment: int = PREFIX) -> None:
        self.observations += [
            item._replace(places={index: len(self) + place for index, place in item.places.items()})
            for item in other.observations
        ]
        self.tokens += other.tokens
        self.segments += [segment] * len(other)
        self.scored += other.scored

    def append_encoded(self, indices: range, word: int = 0) -> None:
        """Places for those tokens of the latest observation. A `word`'s embedding is added to each."""
        self.observations[-1].places.update(zip(indices, itertools.count(len(self))))
        self.append([word] * len(indices))


class Batch(NamedTuple):
    tokens: Any  # [rows, length] word ids; at an encoded token, a word to add to it or else 0
    segments: Any  # [rows, length] PADDING, PREFIX or a segment's number
    observed: Any  # [rows, length] an index into the row's encoded tokens, or -1 for a word
    observations: dict[str, Any]  # encoder name -> [rows, slots, ...]


def read_sentence(
    sentence: Sentence, tokenizer: AnyTokenizer, encoders: Mapping[str, Encoder], opens: bool = True
) -> Row:
    """Without `opens`, other tokens will stand before the row."""
    row = Row()
    parts = _unfolded([sentence] if isinstance(sentence, str) else sentence, encoders)
    for is_text, group in itertools.groupby(parts, lambda named: isinstance(named[1], str)):
        if is_text:
            text = "".join(text for _, text in group)
            if len(text) > LONGEST_TEXT:  # refused before its tokens fill the memory
                raise InputError(f"A text has {len(text):,} characters; the limit is {LONGEST_TEXT:,}.")
            row.append(tokenizer.encode(text, opens and not row))
            continue
        for name, part in group:
            if isinstance(part, Special):
                row.append([tokenizer.reserved(part.name)])
                continue
            if opens and not row:
                row.append(tokenizer.encode("", opens))
            encoder = encoders[name]
            row.observations.append(Placed(name, encoder.prepare(unnumbered(part)), {}))
            if encoder.referrals:
                _append_referrals(row, part, tokenizer, encoder.tokens_per_object)
            else:
                row.append_encoded(range(encoder.tokens))
    return row


def _unfolded(parts: Sentence, encoders: Mapping[str, Encoder]) -> Iterator[tuple[str, Any]]:
    """Each part, or each piece that its encoder makes of it, after that encoder's name."""
    for part in parts:
        if isinstance(part, str | Special):
            yield "", part
            continue
        observation = unnumbered(part)
        name = next((name for name, encoder in encoders.items() if encoder.accepts(observation)), None)
        if name is None:
            raise InputError(
                f"This model has no encoder for a {type(observation).__name__}. "
                f"Its encoders: {', '.join(encoders) or 'none'}."
            )
        pieces = [part] if encoders[name].referrals else encoders[name].unfold(observation)
        yield from ((name, piece) for piece in pieces)


def _append_referrals(row: Row, part: Any, tokenizer: AnyTokenizer, size: int) -> None:
    """`Obj 1 is <its tokens>. Obj 2 is <its tokens>`. An object whose prepared row is all zeros is absent."""
    prepared, stop = row.observations[-1].prepared, tokenizer.encode(".")
    present = np.flatnonzero(prepared.reshape(len(prepared), -1).any(1)).tolist()
    numbered = part if isinstance(part, Numbered) else Numbered(part, range(1, len(prepared) + 1))
    if present and len(numbered.numbers) <= present[-1]:
        raise InputError(f"{len(numbered.numbers)} numbers cannot name {present[-1] + 1} objects.")
    for index in present:
        gap = numbered.gaps[index] if index < len(numbered.gaps) else 0
        row.append(stop * (gap + (index > present[0])))
        row.append(tokenizer.encode(f" Obj {numbered.numbers[index]} is "))
        # From the label alone, a decoder trained from nothing takes very long to learn which is which.
        word = tokenizer.encode(f" obj_{numbered.numbers[index]}")[-1]
        row.append_encoded(range(index * size, (index + 1) * size), word)


def slots_for(rows: Sequence[Row]) -> Slots:
    slots: Slots = {}
    for row in rows:
        for name, count in Counter(item.encoder for item in row.observations).items():
            sample = next(item.prepared for item in row.observations if item.encoder == name)
            needed = bucket(count), sample.shape, sample.dtype.name
            slots[name] = max(needed, slots.get(name, needed))
    return slots


def collate(
    rows: Sequence[Row], length: int, encoders: Mapping[str, Encoder], room: Slots | None = None
) -> Batch:
    """`room` is by default what these rows need."""
    tokens = np.zeros((len(rows), length), np.int32)
    segments, observed = np.full_like(tokens, PADDING), np.full_like(tokens, -1)
    for index, row in enumerate(rows):
        tokens[index, : len(row)], segments[index, : len(row)] = row.tokens, row.segments
    observations, offset = {}, 0
    for name, (slots, shape, dtype) in sorted((room or slots_for(rows)).items()):
        placed = [[item for item in row.observations if item.encoder == name] for row in rows]
        observations[name], size = np.zeros((len(rows), slots, *shape), dtype), encoders[name].tokens
        for index, items in enumerate(placed):
            for slot, item in enumerate(items):
                observations[name][index, slot] = item.prepared
                observed[index, list(item.places.values())] = [offset + slot * size + i for i in item.places]
        offset += slots * size
    return Batch(tokens, segments, observed, observations)
