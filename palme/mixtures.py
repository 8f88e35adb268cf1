"""Weighted mixtures of examples. A batch is a pure function of the seed and its number."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from palme import hosts
from palme.features import Features, with_features
from palme.model import Model
from palme.sentences import PREFIX, Batch, Row, Sentence, Slots, collate, read_sentence, slots_for
from palme.sharding import Placement
from palme_encoders.errors import InputError

_PERIOD = 10_000  # examples over which each source gets exactly its share
_MISFITS_BEFORE_GIVING_UP = 3
_LONGEST_TABLE = 1 << 16  # of a shuffled order
Shape = tuple[int, int]  # of a batch: rows, and tokens a row


class Pair(NamedTuple):
    question: Sentence
    answer: str


@dataclass(frozen=True)
class Example:
    """Questions that share one prefix. Each sees the prefix, and none sees another.

    A pair within the prefix is an aside: it sees what stands before it, and is left out for lack of room.
    """

    prefix: Sentence
    pairs: Sequence[Pair] = ()
    spare: Iterable[Pair] = ()  # used while the row has room; may be endless
    origin: str = ""  # such as a file and a line, for errors
    shorter: "Callable[[], Example] | None" = None  # made-up data may offer another, should this not fit


class Source(Protocol):
    def example(self, index: int, seed: int) -> Example | Row:
        """The example, or packed row, at `index` in an endless order that depends only on `seed`."""


@functools.lru_cache(maxsize=16)
def _permutation(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng((seed, epoch)).permutation(size)


def shuffled(index: int, size: int, seed: int) -> int:
    """The item at `index` when `size` items are shuffled anew for each epoch."""
    epoch, place = divmod(index, size)
    if size <= _LONGEST_TABLE:
        return int(_permutation(size, seed, epoch)[place])
    # A Feistel network permutes the next power of four with no table. It repeats until it lands inside.
    bits = ((size - 1).bit_length() + 1) // 2
    while True:
        left, right = divmod(place, 1 << bits)
        for turn in range(4):
            mixed = hashlib.blake2b(f"{seed} {epoch} {turn} {right}".encode(), digest_size=8).digest()
            left, right = right, left ^ int.from_bytes(mixed) % (1 << bits)
        if (place := left << bits | right) < size:
            return place


@dataclass(frozen=True)
class ListSource:
    examples: Sequence[Example]

    def example(self, index: int, seed: int) -> Example:
        return self.examples[shuffled(index, len(self.examples), seed)]


class TrainingBatch(NamedTuple):
    inputs: Batch
    scored: Any  # [rows, length] whether a token belongs to an answer
    sources: Any  # [rows] an index into the mixture's names
    distilled: Any = None  # [rows] whether it learns the prediction of the model without its adapters


def pack(example: Example | Row, model: Model, length: int) -> Row:
    if isinstance(example, Row):
        return example
    try:
        return _packed(example, model, length)
    except InputError as error:
        raise InputError(f"{example.origin}: {error}" if example.origin else error) from None


def _read_pair(pair: Pair, model: Model, opens: bool = False) -> Row:
    row = read_sentence(pair.question, model.tokenizer, model.network.encoders, opens)
    if not row:
        raise InputError(f"The answer {pair.answer!r} has an empty question.")
    row.append([*model.tokenizer.encode(pair.answer), model.tokenizer.end], scored=True)
    return row


def _read_prefix(prefix: Sentence, model: Model) -> list[tuple[bool, Row]]:
    """Its stretches, and whether each is an aside."""
    parts, stretches = [prefix] if isinstance(prefix, str) else prefix, list[tuple[bool, Row]]()
    for is_aside, group in itertools.groupby(parts, lambda part: isinstance(part, Pair)):
        if is_aside:
            stretches += [(True, _read_pair(pair, model)) for pair in group if isinstance(pair, Pair)]
        else:
            row = read_sentence(list(group), model.tokenizer, model.network.encoders, not stretches)
            stretches.append((False, row))
    return stretches


def _packed(example: Example, model: Model, length: int) -> Row:
    prefix = _read_prefix(example.prefix, model)
    opens = not any(stretch for _, stretch in prefix)
    pairs = [_read_pair(pair, model, opens) for pair in example.pairs]
    needed = sum(len(stretch) for is_aside, stretch in prefix if not is_aside) + sum(map(len, pairs))
    if needed > length and example.shorter:
        return _packed(example.shorter(), model, length)
    row, segments = Row(), itertools.count(PREFIX + 1)
    for is_aside, stretch in prefix:
        if not is_aside:
            row.extend(stretch)
        elif needed + len(stretch) <= length:
            needed += len(stretch)
            row.extend(stretch, next(segments))
    for pair in pairs:
        row.extend(pair, next(segments))
    misfits: list[int] = []
    for pair in (_read_pair(spare, model, opens) for spare in example.spare):
        if len(row) + len(pair) <= length:
            row.extend(pair, next(segments))
            continue
        misfits.append(len(pair))
        if len(misfits) == _MISFITS_BEFORE_GIVING_UP:
            break
    needed = len(row) + (0 if any(row.scored) else min(misfits, default=0))
    if needed > length:
        raise InputError(f"An example has {needed} tokens, but a row holds {length}. Raise `length`.")
    return row


class Rota:
    """Turns in proportion to weights, spread evenly so that every stretch is close to them."""

    def __init__(self, weights: Mapping[Any, float], period: int = _PERIOD) -> None:
        total = sum(weights.values())
        self._shares = {key: max(1, round(weight / total * period)) for key, weight in weights.items()}
        turns = [((k + 0.5) / n, key, k) for key, n in self._shares.items() for k in range(n)]
        self._period = [(key, k) for _, key, k in sorted(turns)]

    def at(self, position: int) -> tuple[Any, int]:
        """Whose turn it is, and how many it has had."""
        period, place = divmod(position, len(self._period))
        key, rank = self._period[place]
        return key, period * self._shares[key] + rank


class Mixture:
    def __init__(
        self,
        sources: Mapping[str, tuple[Source, float]],
        model: Model,
        rows: int,
        length: int,
        seed: int = 0,
        shapes: Mapping[str, Shape] | None = None,
        features: Features | None = None,
        placement: Placement | None = None,
        distilled: Collection[str] = (),
    ) -> None:
        """`sources` maps a name to a source and its weight. A batch is `rows` × `length` tokens.

        Sources that `shapes` gives other rows and length take whole batches in turn with the rest. No row
        then pays for an encoder that only another robot needs. `features` stand in for frozen towers.
        With a `placement`, a batch is only the rows of this host. The sources named in `distilled` teach
        what the model predicts without its adapters, in place of their answers.
        """
        if not sources:
            raise InputError("A mixture needs at least one source.")
        groups: dict[Shape, dict[int, float]] = {}
        for index, (name, (_, weight)) in enumerate(sources.items()):
            if not 0 < weight < np.inf:
                raise InputError(f"The source {name!r} has weight {weight}; a weight is a positive number.")
            groups.setdefault((shapes or {}).get(name, (rows, length)), {})[index] = weight
        if (longest := max(shape[1] for shape in groups)) > model.config.decoder.context:
            raise InputError(
                f"Rows of {longest} tokens exceed the context of {model.config.decoder.context}."
            )
        self.names = tuple(sources)
        self._sources = [source for source, _ in sources.values()]
        self._model, self._seed, self._features = model, seed, features or {}
        self._placement, self._distilled = placement, np.array([name in distilled for name in sources])
        self._distilling = {shape for shape, own in groups.items() if self._distilled[list(own)].any()}
        self._batches = Rota({shape: sum(weights.values()) for shape, weights in groups.items()})
        self._rows = {shape: Rota(weights) for shape, weights in groups.items()}

    def draw(self, position: int, shape: Shape | None = None) -> tuple[int, Example | Row]:
        """The example at `position` among those of one shape (by default the first), and its source."""
        source, rank = self._rows[shape or next(iter(self._rows))].at(position)
        return source, self._sources[source].example(rank, self._seed)

    def batch(self, number: int) -> TrainingBatch:
        shape, rank = self._batches.at(number)
        count, length = shape
        own = self._placement.own_rows(count) if self._placement else range(count)
        sources, examples = zip(*(self.draw(rank * count + row, shape) for row in own), strict=True)
        rows = [with_features(pack(example, self._model, length), self._features) for example in examples]
        scored = np.zeros((len(rows), length), bool)
        for index, row in enumerate(rows):
            scored[index, : len(row)] = row.scored
        room = _room_for_all_hosts(rows) if self._placement else None
        inputs = collate(rows, length, self._model.network.encoders, room)
        distilled = self._distilled[list(sources)] if shape in self._distilling else None
        return TrainingBatch(inputs, scored, np.array(sources, np.int32), distilled)


def _room_for_all_hosts(rows: Sequence[Row]) -> Slots:
    """Their arrays must have one shape, though one host's rows may have more images than another's."""
    needs = hosts.from_all(slots_for(rows))
    return {name: max(own[name] for own in needs if name in own) for name in set().union(*needs)}
