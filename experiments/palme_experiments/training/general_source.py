"""The generated general corpus: captions, questions about pictures, and text."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import Field, PositiveFloat

from palme import Model
from palme.mixtures import Example
from palme.objectives import text_row
from palme.sentences import Row
from palme_envs.corpus import language
from palme_experiments.training.sources import Source, SourceConfig, as_typed
from palme_policies.senses import Senses
lazy from palme_envs.corpus.studio import shared_studio

_Task = Literal["captions", "questions", "text"]


class GeneralSourceConfig(SourceConfig):
    type: Literal["general"]
    tasks: dict[_Task, PositiveFloat] = Field(
        default={"captions": 3, "questions": 6, "text": 1}, min_length=1
    )
    tidy: float = Field(default=0.0, ge=0, le=1)  # the share of pictures that are easy, with short answers
    fittings: float = Field(default=0.0, ge=0, le=1)  # the share with things that no answer names

    def build(self, folder: Path, model: Model) -> GeneralSource:
        return GeneralSource(self, model, Senses(model))


@dataclass(frozen=True)
class GeneralSource(Source):
    config: GeneralSourceConfig
    model: Model
    senses: Senses
    split: str = "train"

    def example(self, index: int, seed: int) -> Example | Row:
        random = Random(f"general {self.split} {seed} {index}")
        task = random.choices(list(self.config.tasks), list(self.config.tasks.values()))[0]
        if task == "text":
            tokenizer, length, tokens = self.model.tokenizer, self.config.shape.length, list[int]()
            while len(tokens) < length:
                tokens += [*tokenizer.encode(language.document(random), True), tokenizer.end]
            return text_row(tokens, "causal", length, tokenizer, random)
        kind = Random(f"tidy {seed} {index}")
        tidy, fittings = kind.random() < self.config.tidy, kind.random() < self.config.fittings
        scene, picture = shared_studio().photograph(random, tidy, fittings)
        asked = itertools.chain(
            [language.caption(scene, random)] * (task == "captions"),
            (language.question(scene, random) for _ in itertools.count()),
        )
        alone = self.split != "train" and task == "captions"
        exchanges = (as_typed(text, [], answer, random) for text, answer in asked)
        return self.senses.form.example(
            [self.senses.picture(picture)], itertools.islice(exchanges, 1 if alone else None)
        )

    def validation_sets(self) -> dict[str, GeneralSource]:
        return {
            task: replace(
                self, config=self.config.model_copy(update={"tasks": {task: 1}}), split="validation"
            )
            for task in self.config.tasks
            if task != "text"
        }
