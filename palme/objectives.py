"""Plain text as rows: PaLM's packed causal objective, and the others of UL2 (Tay et al. 2022)."""

import itertools
from collections.abc import Sequence
from random import Random
from typing import Literal

from palme.sentences import Row
from palme.tokenizer import SENTINELS, AnyTokenizer

Objective = Literal["causal", "prefix", "spans", "long-spans"]
_CORRUPTION = {"spans": (0.15, 3), "long-spans": (0.5, 12)}  # the share of tokens, and a span's mean length


def _row(given: Sequence[int], learnt: Sequence[int]) -> Row:
    row = Row()
    row.append(given)
    row.append(learnt, 1, scored=True)
    return row


def _pieces(total: int, count: int, random: Random) -> list[int]:
    """`count` positive lengths that add up to `total`."""
    edges = [0, *sorted(random.sample(range(1, total), count - 1)), total]
    return [end - start for start, end in itertools.pairwise(edges)]


def _with_gaps(
    tokens: Sequence[int], objective: str, length: int, tokenizer: AnyTokenizer, random: Random
) -> Row:
    """`a <0> d <1>`, then `<0> b c <1> e [eod]`."""
    share, mean = _CORRUPTION[objective]
    spans = min(max(1, round(min(length, len(tokens)) * share / mean)), len(SENTINELS))
    size = min(len(tokens), length - 2 * spans - 1)
    hidden = max(spans, round(size * share))
    text, given, learnt = iter(tokens), [], []
    kept_lengths, gap_lengths = _pieces(size - hidden, spans, random), _pieces(hidden, spans, random)
    for name, kept, gap in zip(SENTINELS, kept_lengths, gap_lengths, strict=False):
        given += [*itertools.islice(text, kept), tokenizer.reserved(name)]
        learnt += [given[-1], *itertools.islice(text, gap)]
    return _row([*given, learnt[0]], [*learnt[1:], tokenizer.end])


def text_row(
    tokens: Sequence[int], objective: Objective, length: int, tokenizer: AnyTokenizer, random: Random
) -> Row:
    """`tokens` is at least two of documents, each followed by the end token. A row takes what it can hold."""
    tokens = tokens[:length]
    if objective in _CORRUPTION:
        return _with_gaps(tokens, objective, length, tokenizer, random)
    given = 1 if objective == "causal" else max(1, int(len(tokens) * random.uniform(0.25, 0.75)))
    return _row(tokens[:given], tokens[given:])
