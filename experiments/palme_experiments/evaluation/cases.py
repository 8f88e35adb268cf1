"""A question about a still frame, and how its reply is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from palme_experiments.evaluation.episode import Decision


@dataclass(frozen=True)
class Case:
    observe: Callable[[], dict[str, Any]]  # the frame under "rgb", and the truth that an oracle reads
    text: str
    expected: str
    fault: Callable[[Decision], str | None]  # None for a right reply

    @classmethod
    def with_one_answer(cls, observe: Callable[[], dict[str, Any]], text: str, answer: str) -> "Case":
        return cls(observe, text, answer, lambda reply: None if reply.answer == answer else "wrong answer")
