"""The sentence forms that robot models are trained on and asked in."""

from collections.abc import Sequence
from typing import Any

ANSWER = " A:"


def canonical(text: str) -> str:
    """Letter case, spacing and final punctuation never change what is asked."""
    return " ".join(text.casefold().split()).rstrip(" .!?")


def prefix(observations: Sequence[Any]) -> list[Any]:
    if not observations:
        return []
    parts = [part for observation in observations for part in (" and ", observation)]
    return ["Given ", *parts[1:], "."]


def question(text: str, history: Sequence[str] = ()) -> str:
    so_far = f" So far: {', '.join(history)}." if history else ""
    return f"{so_far} Q: {text}"


def prompt(observations: Sequence[Any], text: str, history: Sequence[str] = ()) -> list[Any]:
    return [*prefix(observations), question(canonical(text), history) + ANSWER]
