"""What every source in a recipe has."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, ClassVar

from pydantic import Field, PositiveFloat, PositiveInt

from palme.mixtures import Example
from palme.sentences import Row
from palme_encoders.errors import InputError
from palme_encoders.settings import Settings
from palme_experiments.data.parsing import listed
from palme_policies.interfaces import canonical
from palme_policies.prompts import Exchange

_MOST_HELD_OUT = 2000


class BatchShape(Settings):
    rows: PositiveInt = 32
    length: PositiveInt = 128  # tokens a row


class SourceConfig(Settings):
    weight: PositiveFloat = 1.0
    batch: BatchShape | None = None  # sources of another shape than the recipe's take turns with the rest
    validate_on: tuple[str, ...] = ()  # names of its validation sets; by default all
    judged_by: ClassVar[str] = "answers"  # or "tokens", where no answer is the only right one
    distilled: ClassVar[bool] = False  # the target is the prediction without adapters, and not the answer

    @property
    def shape(self) -> BatchShape:
        return self.batch or BatchShape()


class FilesConfig(SourceConfig):
    path: str = Field(min_length=1)  # a file or a folder
    held_out: float = Field(default=0.05, ge=0, lt=1)  # the last share, which is for validation only

    def files(self, *suffixes: str) -> list[Path]:
        path = Path(self.path)
        if not (files := listed(path, *suffixes) if path.is_dir() else [path]):
            raise InputError(f"{path} holds no file that ends in {' or '.join(suffixes)}.")
        return files

    def split(self, size: int) -> tuple[range, range]:
        """The numbers that training takes, and the others."""
        trained = size - min(int(size * self.held_out), _MOST_HELD_OUT)
        return range(trained), range(trained, size)


class Source:
    config: Any

    def example(self, index: int, seed: int) -> Example | Row:
        raise NotImplementedError

    def hardest(self, seed: int) -> Iterable[Example | Row]:
        """If these fit the model and a row, the others will."""
        return [self.example(0, seed)]

    def validation_sets(self) -> Mapping[str, "Source"]:
        raise NotImplementedError


def known_tasks(tasks: dict[str, float], known: Collection[str]) -> dict[str, float]:
    if unknown := tasks.keys() - set(known):
        raise ValueError(f"unknown task(s) {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    return tasks


def as_typed(text: str, history: Sequence[str], answer: str, random: Random) -> Exchange:
    """The text is mostly as planners send it, and sometimes as a person types it into `generate`."""
    if random.random() < 0.8:
        text = canonical(text)
    else:
        text = text[0].upper() + text[1:] + ("" if text[-1] in "?." else random.choice((".", "")))
    return Exchange(text, answer, history)
