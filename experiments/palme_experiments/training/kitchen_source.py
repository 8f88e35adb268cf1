"""Kitchen examples: steps of an episode or a question, and as many further questions as a row holds."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from palme import Model
from palme.mixtures import Example, shuffled
from palme_envs.kitchen import practice, questions
from palme_envs.kitchen.grammar import GRAMMAR, print_aim
from palme_envs.kitchen.logic import PICK, Goal
from palme_envs.kitchen.scene import Scene
from palme_envs.robots import ROBOTS
from palme_envs.seeds import SEEDS_PER_BLOCK, scene_seeds
from palme_experiments.training.sources import Source, SourceConfig, as_typed, known_tasks
from palme_policies.prompts import Exchange, told
from palme_policies.senses import Senses
lazy from palme_envs.kitchen.stage import shared_stage

TASKS = (*practice.LESSONS, *questions.QUESTIONS)
_ROWS_AN_EPISODE = 2  # of `multi`, whose goals take longer to draw than a frame does
# Most places lack the thing. Unweighted, a model without the frame would drive past what SayCan could take.
_BLIND_PICKS = 12


class KitchenSourceConfig(SourceConfig):
    type: Literal["kitchen"]
    observe: Literal["rgb", "nothing"] = "rgb"
    scenes: PositiveInt | None = None  # examples before they repeat; by default they never do
    steps: PositiveInt = 1  # of one episode in a row, each with its own frame
    aims: bool = True  # a reply first names the wish that its step serves
    searching: NonNegativeFloat = 0.0  # further weight for the steps at which it looks for a thing
    finding: float = Field(default=0.0, ge=0, le=1)  # the share of further questions that ask for one
    tasks: dict[str, PositiveFloat] = Field(default_factory=lambda: dict.fromkeys(TASKS, 1.0), min_length=1)

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: dict[str, float]) -> dict[str, float]:
        return known_tasks(tasks, TASKS)

    def build(self, folder: Path, model: Model) -> KitchenSource:
        return KitchenSource(self, Senses(model))


@dataclass(frozen=True)
class KitchenSource(Source):
    config: KitchenSourceConfig
    senses: Senses
    split: str = "train"

    def example(self, index: int, seed: int) -> Example:
        index = shuffled(index, self.config.scenes, seed) if self.config.scenes else index
        name = f"{self.split} {seed} {self.config.observe} {' '.join(self.config.tasks)}"
        random, shared = Random(f"{name} {index}"), Random(f"{name} episode {index // _ROWS_AN_EPISODE}")
        task = shared.choices(list(self.config.tasks), list(self.config.tasks.values()))[0]
        if task in practice.LESSONS:
            seed = self._scene_seed(shared if task == "multi" else random)
            return self._steps(practice.draw_lesson(task, seed), random)
        return self._questions(task, random)

    def _scene_seed(self, random: Random) -> int:
        return random.choice(scene_seeds(self.split, SEEDS_PER_BLOCK, random.getrandbits(32)))

    def _steps(self, lesson: practice.Lesson, random: Random) -> Example:
        moments, weights = lesson.moments, list(map(self._weight, lesson.moments))
        by_lot = sorted(range(len(moments)), key=lambda index: random.expovariate(weights[index]))
        drawn = sorted(by_lot[: self.config.steps])
        chosen = [moments[index] for index in drawn]
        goal, most = as_typed(lesson.text, [], "", random).text, ROBOTS["kitchen"].history
        steps = [
            (
                self._seen(m.scene),
                Exchange(goal, self._reply(m, lesson.goal), told(m.history, most, stepwise=True)),
            )
            for m in chosen
        ]
        more: Iterable[questions.Question] = ()
        if self.split == "train" and lesson.goal and self.config.observe != "nothing":
            scene = chosen[-1].scene
            first = questions.left_to_do(scene, lesson.goal), questions.describe(scene)
            more = itertools.chain(first, self._further(scene, random))
        example = self.senses.form.stepwise().episode(steps, (_typed(question, random) for question in more))
        # Now and then failures make a history that outgrows the row.
        earlier = lesson._replace(moments=moments[: drawn[-1]])
        return replace(example, shorter=partial(self._steps, earlier, random) if drawn[-1] else None)

    def _reply(self, moment: practice.Moment, goal: Goal | None) -> str:
        step = GRAMMAR.print(moment.reply)
        if goal and self.config.aims and self.config.observe != "nothing":
            return f"{print_aim(goal.aim(moment.scene), goal.shut_drawer)} {step}"
        return step

    def _weight(self, moment: practice.Moment) -> float:
        if self.config.observe == "nothing" and moment.skill and moment.skill.verb == PICK:
            return _BLIND_PICKS
        return 1 + self.config.searching * moment.is_searching

    def _further(self, scene: Scene, random: Random) -> Iterator[questions.Question]:
        while True:
            finds = self.config.finding and random.random() < self.config.finding
            yield (questions.find if finds else questions.any_question)(scene, random)

    def _questions(self, task: str, random: Random) -> Example:
        scene, asked = questions.draw_question(task, self._scene_seed(random), random.random() < 0.5)
        more = itertools.chain([questions.describe(scene)], self._further(scene, random))
        # Only the first is balanced, so the others would teach a model without the image to guess from them.
        balanced_only = self.split != "train" or self.config.observe == "nothing"
        pairs = itertools.chain([asked], () if balanced_only else more)
        return self.senses.form.example(self._seen(scene), (_typed(pair, random) for pair in pairs))

    def _seen(self, scene: Scene) -> list[object]:
        if self.config.observe == "nothing":
            return []
        return [self.senses.picture(shared_stage().frame(scene))]

    def validation_sets(self) -> dict[str, KitchenSource]:
        tasks = [] if self.config.observe == "nothing" else list(self.config.tasks)
        return {
            task: replace(
                self, config=self.config.model_copy(update={"tasks": {task: 1.0}}), split="validation"
            )
            for task in tasks
        }


def _typed(question: questions.Question, random: Random) -> Exchange:
    return as_typed(question.text, [], question.answer, random)
