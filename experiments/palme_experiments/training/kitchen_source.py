"""Kitchen examples: one step of an episode, or one frame with as many questions as a row holds."""

import functools
import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import Field, PositiveFloat, field_validator

from palme.mixtures import Example
from palme_envs.kitchen import practice, questions
from palme_envs.kitchen.grammar import GRAMMAR
from palme_envs.kitchen.scene import Scene
from palme_envs.robots import ROBOTS
from palme_envs.seeds import SEEDS_PER_BLOCK, scene_seeds
from palme_experiments.training.sources import SourceConfig, as_typed, known_tasks
from palme_policies.prompts import Exchange, without_repeats
from palme_policies.senses import Senses

TASKS = (*practice.LESSONS, *questions.QUESTIONS)


class KitchenSourceConfig(SourceConfig):
    type: Literal["kitchen"]
    observe: Literal["rgb", "nothing"] = "rgb"
    tasks: dict[str, PositiveFloat] = Field(default_factory=lambda: dict.fromkeys(TASKS, 1.0), min_length=1)

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: dict[str, float]) -> dict[str, float]:
        return known_tasks(tasks, TASKS)

    def build(self, folder: Path, senses: Senses) -> "KitchenSource":
        return KitchenSource(self, senses)


@dataclass(frozen=True)
class KitchenSource:
    config: KitchenSourceConfig
    senses: Senses
    split: str = "train"

    def example(self, index: int, seed: int) -> Example:
        random = Random(f"{self.split} {seed} {index} {self.config.observe}")
        scene_seed = random.choice(scene_seeds(self.split, SEEDS_PER_BLOCK, random.getrandbits(32)))
        task = random.choices(list(self.config.tasks), list(self.config.tasks.values()))[0]
        if task in practice.LESSONS:
            text, moments = practice.draw_lesson(task, scene_seed)
            moment = random.choice(moments)
            history = without_repeats(moment.history)[-ROBOTS["kitchen"].history :]
            exchange = as_typed(text, history, GRAMMAR.print(moment.reply), random)
            return self.senses.form.stepwise().example(self._seen(moment.scene), [exchange])
        scene, asked = questions.draw_question(task, scene_seed, random.random() < 0.5)
        more = itertools.chain(
            [questions.describe(scene)] * (random.random() < 0.5),
            iter(functools.partial(questions.any_question, scene, random), None),
        )
        # Only the first is balanced, so the others would teach a model without the image to guess from them.
        balanced_only = self.split != "train" or self.config.observe == "nothing"
        pairs = itertools.chain([asked], () if balanced_only else more)
        return self.senses.form.example(self._seen(scene), (_typed(pair, random) for pair in pairs))

    def _seen(self, scene: Scene) -> list[object]:
        if self.config.observe == "nothing":
            return []
        from palme_envs.kitchen.stage import shared_stage

        return [shared_stage().frame(scene)]

    def validation_sets(self) -> dict[str, "KitchenSource"]:
        tasks = [] if self.config.observe == "nothing" else list(self.config.tasks)
        return {
            task: replace(
                self, config=self.config.model_copy(update={"tasks": {task: 1.0}}), split="validation"
            )
            for task in tasks
        }


def _typed(question: questions.Question, random: Random) -> Exchange:
    return as_typed(question.text, [], question.answer, random)
