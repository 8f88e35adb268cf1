"""Weighted mixtures of examples. A batch is a pure function of the seed and the step."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from palme.model import Model
from palme.sentences import Batch, Row, Sentence, collate
from palme_encoders.errors import InputError

_PERIOD = 10_000  # examples over which each source gets exactly its share
_MISFITS_BEFORE_GIVING_UP = 3


class Pair(NamedTuple):
    question: str
    answer: str


@dataclass(frozen=True)
class Example:
    """Questions that share one prefix. Each sees the prefix, and none sees another."""

    prefix: Sentence
    pairs: Sequence[Pair] = ()
    spare: Iterable[Pair] = ()  # used while the row has room; may be endless


class Source(Protocol):
    def example(self, index: int, seed: int) -> Example:
        """The example at `index` in an endless order that depends only on `seed`."""


@functools.lru_cache(maxsize=16)
def _permutation(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng((seed, epoch)).permutation(size)


def shuffled(index: int, size: int, seed: int) -> int:
    """The item at `index` when `size` items are shuffled anew for each epoch."""
    epoch, place = divmod(index, size)
    return int(_permutation(size, seed, epoch)[place])


@dataclass(frozen=True)
class ListSource:
    examples: Sequence[Example]

    def example(self, index: int, seed: int) -> Example:
        return self.examples[shuffled(index, len(self.examples), seed)]


class TrainingBatch(NamedTuple):
    inputs: Batch
    scored: Any  # [rows, length] whether a token belongs to an answer
    sources: Any  # [rows] an index into the mixture's names


def pack(example: Example, model: Model, length: int) -> Row:
    row, tokenizer = model.read(example.prefix), model.tokenizer
    placed, misfits, needed = 0, 0, len(row)
    for index, pair in enumerate(itertools.chain(example.pairs, example.spare)):
        question, answer = tokenizer.encode(pair.question), [*tokenizer.encode(pair.answer), tokenizer.end]
        if not question:
            raise InputError(f"The answer {pair.answer!r} has an empty question.")
        needed = len(row) + len(question) + len(answer)
        if needed <= length or index < len(example.pairs):
            placed += 1
            row.append(question, placed)
            row.append(answer, placed, scored=True)
        elif (misfits := misfits + 1) == _MISFITS_BEFORE_GIVING_UP:
            break
    needed = len(row) if placed else needed
    if needed > length:
        raise InputError(f"An example has {needed} tokens, but a row holds {length}. Raise `length`.")
    return row


class Mixture:
    def __init__(
        self, sources: Mapping[str, tuple[Source, float]], model: Model, rows: int, length: int, seed: int = 0
    ) -> None:
        """`sources` maps a name to a source and its weight. A batch is `rows` × `length` tokens."""
        if not sources:
            raise InputError("A mixture needs at least one source.")
        for name, (_, weight) in sources.items():
            if not 0 < weight < np.inf:
                raise InputError(f"The source {name!r} has weight {weight}; a weight is a positive number.")
        if length > model.config.decoder.context:
            raise InputError(f"Rows of {length} tokens exceed the context of {model.config.decoder.context}.")
        self.names = tuple(sources)
        self._sources, weights = zip(*sources.values(), strict=True)
        self._model, self._rows, self._length, self._seed = model, rows, length, seed
        self._shares = [max(1, round(weight / sum(weights) * _PERIOD)) for weight in weights]
        # Evenly spread, so that every batch is close to the weights.
        draws = [((k + 0.5) / n, source, k) for source, n in enumerate(self._shares) for k in range(n)]
        self._period = [(source, k) for _, source, k in sorted(draws)]

    def draw(self, position: int) -> tuple[int, Example]:
        """The mixture's example at `position`, and the index of its source."""
        period, place = divmod(position, len(self._period))
        source, rank = self._period[place]
        return source, self._sources[source].example(period * self._shares[source] + rank, self._seed)

    def batch(self, step: int) -> TrainingBatch:
        sources, examples = zip(
            *(self.draw(step * self._rows + row) for row in range(self._rows)), strict=True
        )
        rows = [pack(example, self._model, self._length) for example in examples]
        scored = np.zeros((self._rows, self._length), bool)
        for index, row in enumerate(rows):
            scored[index, : len(row)] = row.scored
        inputs = collate(rows, self._length, self._model.network.encoders)
        return TrainingBatch(inputs, scored, np.array(sources, np.int32))
