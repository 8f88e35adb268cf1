"""Batched decoding: greedy or sampled, free or held to a grammar.

A pass of a few tokens costs little more than a pass of one, so each feeds a guess at the next ones too. A
guess counts only as far as it is what would have been chosen anyway.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Array

from palme.constraints import Node
from palme.passes import Cache, Passes, last_places

StopReason = Literal["end", "max_tokens", "context"]
_TOKENS_A_PASS = 16  # of all rows together; more cost time
_ECHO = 2  # free text is guessed to go on as it did after the same last tokens


@dataclass(frozen=True)
class Generation:
    text: str
    tokens: list[int]
    stop_reason: StopReason  # anything but "end" means that the text was cut short
    log_probability: float  # before temperature; with a grammar, among the tokens that it has anywhere


@dataclass(frozen=True)
class Rules:
    max_tokens: int
    temperature: float
    vocabulary: int
    ends: Collection[int]
    start: Node | None  # of the grammar
    among: np.ndarray | None  # its tokens, in order: the only ones that get logits


class Continuation:
    """One row's text so far."""

    def __init__(self, prompt: Sequence[int], rules: Rules, random: np.random.Generator) -> None:
        self._prompt, self._rules, self._node, self._random = list(prompt), rules, rules.start, random
        self.room = rules.max_tokens  # in the context; known once the prompt is encoded
        self.tokens: list[int] = []
        self.guess: list[int] = []
        self.log_probability = 0.0
        self._ended = False

    @property
    def stop_reason(self) -> StopReason | None:
        if self._ended or self._node == {}:
            return "end"
        if len(self.tokens) >= self._rules.max_tokens:
            return "max_tokens"
        return "context" if len(self.tokens) >= self.room else None

    def look_ahead(self, most: int) -> list[int]:
        """Under a grammar the guess is what it forces, and at each choice the phrase that it lists first."""
        self.guess, node = [], self._node
        most = max(0, min(most, min(self._rules.max_tokens, self.room) - len(self.tokens) - 1))
        if node is None and most:
            text = self._prompt + self.tokens
            last = text[-_ECHO:]
            ends = (end for end in range(len(text) - 1, _ECHO - 1, -1) if text[end - _ECHO : end] == last)
            self.guess = next((text[end : end + most] for end in ends), [])
        while node and len(self.guess) < most:
            token, node = next(iter(node.items()))
            self.guess.append(token)
        return self.guess

    def advance(self, log_probabilities: np.ndarray) -> int:
        """Takes the scores after the last token and each guessed one. Gives how many guesses were wrong."""
        for right, scores in enumerate(log_probabilities):
            if self.stop_reason or [self._choose(scores)] != self.guess[right : right + 1]:
                break
        return len(self.guess) - right

    def _choose(self, log_probabilities: np.ndarray) -> int:
        rules, allowed = self._rules, list(self._node or ())
        columns = slice(rules.vocabulary) if rules.among is None else rules.among.searchsorted(allowed)
        scores = log_probabilities[columns]
        noise = rules.temperature and rules.temperature * self._random.gumbel(size=len(scores))
        best = int((scores + noise).argmax())
        token = allowed[best] if allowed else best
        self.log_probability += float(scores[best])
        self._ended = token in rules.ends
        if not self._ended:
            self.tokens.append(token)
            self._node = self._node and self._node[token]
        return token


def tokens_a_row(rows: int, rules: Rules) -> int:
    """How many tokens of each row a pass may feed."""
    return max(_TOKENS_A_PASS // rows, 4) if rules.start else min(max(_TOKENS_A_PASS // rows, 1), 8)


def decode(
    passes: Passes,
    rows: Sequence[Continuation],
    rules: Rules,
    prompts: tuple[Array, np.ndarray, Cache],
    widest: int,
) -> None:
    """Runs every row to its end. `prompts` is the pass over their prompts and first guesses."""
    x, valid, cache = prompts
    for row, length in zip(rows, cache.lengths.tolist(), strict=False):
        row.room = passes.config.context - length + len(row.guess)
    narrowest = -(-passes.fewest_tokens // len(x))
    fed = [[0, *row.guess] for row in rows] + [[]] * (len(x) - len(rows))

    def width() -> int:
        return max(narrowest, widest if max(map(len, fed)) > 1 else 1)

    while True:
        places = last_places(valid, [len(tokens) for tokens in fed], width())
        scores = np.asarray(passes.next_tokens(x, places, rules.among))
        for index, row in enumerate(rows):
            cache.lengths[index] -= 0 if row.stop_reason else row.advance(scores[index])
            fed[index] = [] if row.stop_reason else [row.tokens[-1], *row.look_ahead(widest - 1)]
        if not any(fed):
            return
        size = width()
        tokens = np.array([own + [-1] * (size - len(own)) for own in fed], np.int32)
        valid = tokens >= 0
        x, cache = passes.extend(cache, passes.words(tokens.clip(0)), valid)
