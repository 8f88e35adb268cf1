"""What every source in a recipe has."""

from collections.abc import Collection
from random import Random

from pydantic import PositiveFloat, PositiveInt

from palme_encoders.settings import Settings
from palme_policies.interfaces import canonical
from palme_policies.prompts import Exchange


class BatchShape(Settings):
    rows: PositiveInt = 32
    length: PositiveInt = 128  # tokens a row


class SourceConfig(Settings):
    weight: PositiveFloat = 1.0
    batch: BatchShape | None = None  # sources of another shape than the recipe's take turns with the rest
    validate_on: tuple[str, ...] = ()  # names of its validation sets; by default all


def known_tasks(tasks: dict[str, float], known: Collection[str]) -> dict[str, float]:
    if unknown := tasks.keys() - set(known):
        raise ValueError(f"unknown task(s) {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    return tasks


def as_typed(text: str, history: list[str], answer: str, random: Random) -> Exchange:
    """The text is mostly as planners send it, and sometimes as a person types it into `generate`."""
    if random.random() < 0.8:
        text = canonical(text)
    else:
        text = text[0].upper() + text[1:] + ("" if text[-1] in "?." else random.choice((".", "")))
    return Exchange(text, answer, history)
