"""Rows of tokens through the compiled passes, in few shapes."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from palme import storage
from palme.constraints import Grammar, Node, token_automaton
from palme.decoding import Continuation, Generation, Rules, decode, tokens_a_row
from palme.features import towers, with_features
from palme.network import Network
from palme.passes import Cache, Passes, last_places
from palme.sentences import Row, bucket, collate
from palme.tokenizer import AnyTokenizer
from palme_encoders.errors import InputError

_SHORTEST_BUCKET = 64
_NARROW = 256  # a decoder up to this width takes longer to compile a shape than to run on padding
_FIRST_GUESS = 4  # tokens that may lengthen a prompt's pass


class Score(NamedTuple):
    log_probability: float
    tokens: int
    greedy: bool  # whether greedy decoding would give exactly this text


@dataclass(eq=False, repr=False)
class Remembered:
    """The beginning of a prompt, as one model's keys and values."""

    row: Row
    cache: Cache
    weights: list[Array]  # that gave the cache; once training replaces one, the row is read again
    passes: Passes


class Inference:
    def __init__(self, network: Network, tokenizer: AnyTokenizer) -> None:
        self._encoders, self._tokenizer, self._config = network.encoders, tokenizer, network.decoder.config
        self._passes, self._variables = Passes(network), list(storage.variables(network).values())
        self._features = {name: tower.trunk.staged() for name, tower in towers(network).items()}
        self._automata: dict[str, tuple[Node, np.ndarray]] = {}
        self.guesses = True  # without them decoding is token by token

    def remember(self, row: Row) -> Remembered:
        return Remembered(row, self._run(None, [row])[2], self._weights(), self._passes)

    def logits(self, start: Remembered | None, rows: list[Row]) -> list[np.ndarray]:
        logits = np.asarray(self._passes.logits(self._run(start, rows)[0]))
        return [logits[index, : len(row)] for index, row in enumerate(rows)]

    def score(
        self, start: Remembered | None, rows: list[Row], texts: Sequence[list[int]], fewest_rows: int
    ) -> list[Score]:
        self._room(start, rows)
        for row, tokens in zip(rows, texts, strict=True):
            row.append(tokens)
        x, valid, _ = self._run(start, rows, fewest_rows)
        targets, counts = (
            np.zeros((len(x), bucket(max(map(len, texts)) or 1, 8)), np.int32),
            np.zeros(len(x), int),
        )
        for index, tokens in enumerate(texts):
            targets[index, : len(tokens)], counts[index] = tokens, len(tokens)
        places = last_places(valid, counts + 1, targets.shape[1])
        given, greedy = map(np.asarray, self._passes.given_tokens(x, places, targets))
        return [
            Score(float(given[index, :count].sum()), count, bool(greedy[index, :count].all()))
            for index, count in enumerate(map(len, texts))
        ]

    def generate(
        self,
        start: Remembered | None,
        rows: list[Row],
        max_tokens: int,
        temperature: float,
        seed: int,
        grammar: Grammar | None,
        fewest_rows: int,
    ) -> list[Generation]:
        tokenizer, key = self._tokenizer, repr(grammar)
        if grammar is not None and key not in self._automata:
            self._automata[key] = token_automaton(grammar, tokenizer.encode)
        rules = Rules(
            max_tokens, temperature, tokenizer.size, tokenizer.ends, *self._automata.get(key, (None, None))
        )
        widest = tokens_a_row(bucket(len(rows), fewest_rows), rules) if self.guesses else 1
        spare = self._room(start, rows) - max(map(len, rows))
        texts = []
        for index, row in enumerate(rows):
            texts.append(Continuation(row.tokens, rules, np.random.default_rng((seed, index))))
            row.append(texts[-1].look_ahead(min(_FIRST_GUESS, widest - 1, spare) if grammar else 0))
        decode(self._passes, texts, rules, self._run(start, rows, fewest_rows, max_tokens), widest)
        return [
            Generation(
                tokenizer.decode(text.tokens), text.tokens, text.stop_reason or "end", text.log_probability
            )
            for text in texts
        ]

    def _room(self, start: Remembered | None, rows: list[Row]) -> int:
        """The most tokens that a row may have. Refuses the rows if one has more, or none."""
        if start and start.passes is not self._passes:
            raise InputError("This prompt was remembered by another model.")
        if not rows or not all(rows):
            raise InputError("The prompt is empty" + " after its remembered part" * bool(start) + ".")
        context, before = self._config.context, int(start.cache.lengths[0]) if start else 0
        if (longest := before + max(map(len, rows))) > context:
            raise InputError(
                f"The prompt has {longest} tokens, but this model's context holds {context}. Shorten it."
            )
        return context - before

    def _run(
        self, start: Remembered | None, rows: list[Row], fewest_rows: int = 1, more: int = 0
    ) -> tuple[Array, np.ndarray, Cache]:
        """The decoder's output, which of its tokens count, and a cache with room for `more`."""
        room = self._room(start, rows)
        if start and not all(map(operator.is_, start.weights, self._weights(), strict=True)):
            start.cache, start.weights = self._run(None, [start.row])[2], self._weights()
        length = min(room, self._padded(max(map(len, rows))))
        rows = [with_features(row, self._features) for row in rows]
        rows += [Row()] * (bucket(len(rows), fewest_rows) - len(rows))
        x, valid = self._passes.embed(collate(rows, length, self._encoders))
        before = start.cache.slots if start else 0
        slots = min(self._config.context, self._padded(before + length + more))
        x, cache = self._passes.extend(
            self._passes.empty_cache(len(rows), slots, start.cache if start else None), x, valid
        )
        return x, np.asarray(valid), cache

    def _weights(self) -> list[Array]:
        return [variable.get_raw_value() for variable in self._variables]

    def _padded(self, tokens: int) -> int:
        if self._config.width <= _NARROW:
            return bucket(tokens, _SHORTEST_BUCKET)
        step = max(8, bucket(tokens) // 16)
        return -(-tokens // step) * step
