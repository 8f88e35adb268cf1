"""TAMP examples: one scene, and as many questions about it as a row holds."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from palme import Model, Numbered, State
from palme.mixtures import Example, Rota, shuffled
from palme_envs.robots import ROBOTS
from palme_envs.tamp import practice, questions
from palme_envs.tamp.grammar import GRAMMAR, refer
from palme_envs.tamp.logic import REFERRALS
from palme_envs.tamp.problems import DEFAULT_CUBES, cube_range
from palme_envs.tamp.questions import QUESTIONS
from palme_envs.tamp.scene import Scene
from palme_experiments.training.sources import Source, SourceConfig, as_typed, known_tasks
from palme_experiments.training.tamp_scenes import SHARD_SIZE, jittered, load_shard
from palme_policies.prompts import Exchange
from palme_policies.senses import Senses

TASKS = (*practice.REQUESTS, *QUESTIONS)
_MAX_FAILED_DRAWS = 50
_BY_REFERRAL = 0.2  # the share of questions that name cubes by referral although colours would do
_ABOUT_PLACES = {"q2", "locate"}  # their answers would not hold in a moved frame
_GAPS = (0, 0, 0, 0, 1, 2, 4)


class TampSourceConfig(SourceConfig):
    type: Literal["tamp"]
    observe: Literal["rgb", "state", "nothing", "model"] = "rgb"
    scenes: PositiveInt = 96_000
    cubes: tuple[int, int] = DEFAULT_CUBES
    tasks: dict[str, PositiveFloat] = Field(default_factory=lambda: dict.fromkeys(TASKS, 1.0), min_length=1)
    plain: float = Field(default=0.1, ge=0, le=1)  # the share of requests in the paper's one wording
    filler: float = Field(default=0.0, ge=0, le=1)  # the share of the others that get words which say nothing
    stray_words: float = Field(
        default=0.0, ge=0, le=1
    )  # the share of that filler with a word from refused requests
    long_filler: float = Field(default=0.0, ge=0, le=1)  # the share of that filler which is two long runs
    odd_nouns: float = Field(default=0.0, ge=0, le=1)  # the share of requests with made-up words for cubes
    alike: float = Field(default=0.0, ge=0, le=1)  # the share of scenes that repeat colours, with referrals
    two_piles: float = Field(default=0.0, ge=0, le=1)  # the share of scenes drawn until two piles are stacks
    one_question: bool = False  # each scene has one, and the same in every epoch
    jitter: bool = False  # with `observe = "rgb"`, frames are moved, mirrored and lit anew in every epoch

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: dict[str, float]) -> dict[str, float]:
        return known_tasks(tasks, (*TASKS, "q1", "failure", *practice.BY_NAME))

    _valid_cubes = field_validator("cubes")(cube_range)

    def build(self, folder: Path, model: Model) -> TampSource:
        return TampSource(self, folder / "scenes", Senses(model))


def _draw_exchange(
    task: str,
    scene: Scene,
    config: TampSourceConfig,
    random: Random,
    wordings: str,
    referrals: Mapping[str, str],
) -> Exchange | None:
    # A lone question stays the same for every encoder, so it draws nothing here.
    by_choice = referrals and not config.one_question and random.random() < _BY_REFERRAL
    named = referrals if by_choice or scene.alike else {}
    history: list[str] = []
    given = 0
    if task == "q1":
        text, answer = questions.colour(scene, random, referrals)
    elif task == "failure":
        text, answer = questions.failure(scene, random, referrals)
    elif task == "describe" and referrals:
        text, answer = questions.inventory(scene, random, referrals)
    elif task in QUESTIONS:
        if (question := QUESTIONS[task](scene, random, random.random() < 0.5)) is None:
            return None
        text = refer(question.text, named)
        answer = refer(question.answer, referrals if task == "locate" else named)
    else:
        is_plain = random.random() < config.plain
        is_padded = not is_plain and random.random() < config.filler
        split = "paper" if is_plain else "loose" if is_padded and random.random() < 0.5 else wordings
        layout = (
            scene.layout.renamed(named)
            if named and task in (*practice.POSSIBLE, *practice.HARD)
            else scene.layout
        )
        if (request := (practice.REQUESTS | practice.BY_NAME)[task](layout, random, split)) is None:
            return None
        if config.odd_nouns and not is_plain and random.random() < config.odd_nouns:
            request = practice.with_odd_nouns(request, random)
        if is_padded:
            padded = practice.scatter_filler(request.template, random, config.stray_words)
            if config.long_filler and random.random() < config.long_filler:
                padded = practice.with_long_filler(request.template.replace("_", ""), random)
            request = request._replace(template=padded)
        if random.random() < (0.6 if scene.held else 0.25):
            history = practice.draw_history(scene.layout, random)[-ROBOTS["tamp"].history :]
        text, answer = request.text(random), GRAMMAR.print(request.reply)
        if referrals and not request.reply.refusal:
            answer = refer(answer, referrals)
        given = len(", then".join(answer.split(", then")[: request.moves_given]))
    return as_typed(text, [refer(skill, referrals) for skill in history], answer, random)._replace(
        given=given
    )


def draw_exchanges(
    scene: Scene,
    config: TampSourceConfig,
    random: Random,
    wordings: str = "train",
    referrals: Mapping[str, str] | None = None,
) -> Iterator[Exchange]:
    """Endless, unless the scene allows none of the tasks. With `referrals`, plans name cubes by them."""
    tasks = {task: weight for task, weight in config.tasks.items() if referrals or task != "q1"}
    names, weights = list(tasks), list(itertools.accumulate(tasks.values()))
    failed = 0
    while names and failed < _MAX_FAILED_DRAWS:
        task = random.choices(names, cum_weights=weights)[0]
        if pair := _draw_exchange(task, scene, config, random, wordings, referrals or {}):
            yield pair
        else:
            failed += 1


@dataclass(frozen=True)
class TampSource(Source):
    config: TampSourceConfig
    folder: Path
    senses: Senses
    split: str = "train"
    wordings: str = "train"

    def example(self, index: int, seed: int) -> Example:
        config = self.config
        # Shards in order and shuffled within, so that memory stays flat and a short run renders little.
        epoch, place = divmod(index, config.scenes)
        number, place = divmod(place, SHARD_SIZE)
        size = min(SHARD_SIZE, config.scenes - number * SHARD_SIZE)
        keys = self.senses.inputs if config.observe == "model" else ("rgb",)
        shard = load_shard(
            self.folder, self.split, config.cubes, number, keys, config.alike * self._refers, config.two_piles
        )
        item = shuffled(epoch * size + place, size, seed)
        sensed = {key: values[item] for key, values in shard.items()}
        scene, random = Scene.from_state(sensed["state"]), Random(f"{seed} {index} {config.observe}")

        drawn = number * SHARD_SIZE + item
        if config.one_question:  # each task has exactly its share of the scenes
            config = config.model_copy(update={"tasks": {self._tasks.at(drawn)[0]: 1.0}})
        if config.jitter and config.observe == "rgb" and _ABOUT_PLACES.isdisjoint(config.tasks):
            sensed["rgb"] = jittered(sensed["rgb"], random)
        observations, referrals = self._observations(sensed), {}
        if self._refers:  # any numbers, in any order and at any distance, so that more cubes are nothing new
            numbers = random.sample(range(1, len(REFERRALS) + 1), len(scene.cubes))
            gaps = random.choices(_GAPS, k=len(numbers))
            observations = [Numbered(observation, numbers, gaps) for observation in observations]
            referrals = {cube.name: REFERRALS[n - 1] for cube, n in zip(scene.cubes, numbers, strict=True)}
        if config.one_question:
            pairs = draw_exchanges(scene, config, Random(drawn), self.wordings, referrals)
            pairs = itertools.islice(pairs, 1)
        else:
            pairs = draw_exchanges(scene, config, random, self.wordings, referrals)
        return self.senses.form.example(observations, pairs)

    def hardest(self, seed: int) -> Iterator[Example]:
        """A lone question has no shorter one to give way to, so every scene's must fit."""
        count = self.config.scenes if self.config.one_question else 1
        return (self.example(index, seed) for index in range(count))

    @property
    def _refers(self) -> bool:
        return self.senses.referrals and self.config.observe != "nothing"

    @functools.cached_property
    def _tasks(self) -> Rota:
        return Rota(self.config.tasks, self.config.scenes)

    def _observations(self, sensed: Mapping[str, Any]) -> list[Any]:
        if self.config.observe == "model":
            return self.senses(sensed)
        return {"rgb": [sensed["rgb"]], "state": [State(sensed["state"])], "nothing": []}[self.config.observe]

    def validation_sets(self) -> dict[str, TampSource]:
        """Each task on validation scenes, and each kind of request in the validation wordings too."""

        def only(task: str, wordings: str) -> TampSource:
            update = {
                "tasks": {task: 1.0},
                "plain": 0.0,
                "filler": 0.0,
                "one_question": False,
                "jitter": False,
            }
            return replace(
                self, config=self.config.model_copy(update=update), split="validation", wordings=wordings
            )

        tasks = [] if self.config.observe == "nothing" else list(self.config.tasks)
        tasks = [task for task in tasks if self._refers or task != "q1"]
        reworded = [task for task in tasks if task in practice.REQUESTS and task != "unstack"]
        plain = {f"{task}-plain": only(task, "paper") for task in tasks if task in ("p1", "p2")}
        return (
            {task: only(task, "train") for task in tasks}
            | plain
            | {f"{t}-reworded": only(t, "validation") for t in reworded}
        )
