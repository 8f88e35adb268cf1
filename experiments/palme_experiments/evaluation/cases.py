"""A question about a still frame, and how its reply is judged."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from palme_experiments.evaluation.episode import Decision

# From the keys that a planner reads to at least those, the frame under "rgb", and the truth for an oracle.
Observer = Callable[[Collection[str]], dict[str, Any]]


@dataclass(frozen=True)
class Case:
    observe: Observer
    text: str
    expected: str
    fault: Callable[[Decision], str | None]  # None for a right reply

    @classmethod
    def with_one_answer(cls, observe: Observer, text: str, answer: str) -> Case:
        return cls(observe, text, answer, lambda reply: None if reply.answer == answer else "wrong answer")
