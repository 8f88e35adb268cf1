"""TAMP examples: one scene, and as many questions about it as a row holds."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from palme import State
from palme.mixtures import Example, Pair, shuffled
from palme_envs.robots import ROBOTS
from palme_envs.tamp import practice
from palme_envs.tamp.grammar import GRAMMAR
from palme_envs.tamp.problems import DEFAULT_CUBES, cube_range
from palme_envs.tamp.questions import QUESTIONS
from palme_envs.tamp.scene import Scene
from palme_experiments.training.sources import SourceConfig, known_tasks, typed_pair
from palme_experiments.training.tamp_scenes import SHARD_SIZE, load_shard
from palme_policies import prompts

TASKS = (*practice.REQUESTS, *QUESTIONS)
_MAX_FAILED_DRAWS = 50


class TampSourceConfig(SourceConfig):
    type: Literal["tamp"]
    observe: Literal["rgb", "state", "nothing"] = "rgb"
    scenes: PositiveInt = 96_000
    cubes: tuple[int, int] = DEFAULT_CUBES
    tasks: dict[str, PositiveFloat] = Field(default_factory=lambda: dict.fromkeys(TASKS, 1.0), min_length=1)
    plain: float = Field(default=0.1, ge=0, le=1)  # the share of requests in the paper's one wording
    filler: float = Field(default=0.0, ge=0, le=1)  # the share of the others that get words which say nothing
    stray_words: float = Field(
        default=0.0, ge=0, le=1
    )  # the share of that filler with a word from refused requests

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: dict[str, float]) -> dict[str, float]:
        return known_tasks(tasks, TASKS)

    _valid_cubes = field_validator("cubes")(cube_range)

    def build(self, folder: Path) -> "TampSource":
        return TampSource(self, folder / "scenes")


def draw_pairs(
    scene: Scene, config: TampSourceConfig, random: Random, wordings: str = "train"
) -> Iterator[Pair]:
    """Endless, unless the scene allows none of the tasks."""
    names, weights = list(config.tasks), list(itertools.accumulate(config.tasks.values()))
    failed = 0
    while failed < _MAX_FAILED_DRAWS:
        task = random.choices(names, cum_weights=weights)[0]
        history: list[str] = []
        if task in QUESTIONS:
            question = QUESTIONS[task](scene, random, random.random() < 0.5)
            if question is None:
                failed += 1
                continue
            text, answer = question
        else:
            is_plain = random.random() < config.plain
            is_padded = not is_plain and random.random() < config.filler
            split = "paper" if is_plain else "loose" if is_padded and random.random() < 0.5 else wordings
            request = practice.REQUESTS[task](scene.layout, random, split)
            if is_padded:
                padded = practice.scatter_filler(request.template, random, config.stray_words)
                request = request._replace(template=padded)
            if random.random() < (0.6 if scene.held else 0.25):
                history = practice.draw_history(scene.layout, random)[-ROBOTS["tamp"].history :]
            text, answer = request.text(random), GRAMMAR.print(request.reply)
        yield typed_pair(text, history, answer, random)


@dataclass(frozen=True)
class TampSource:
    config: TampSourceConfig
    folder: Path
    split: str = "train"
    wordings: str = "train"

    def example(self, index: int, seed: int) -> Example:
        config = self.config
        # Shards in order and shuffled within, so that memory stays flat and a short run renders little.
        epoch, place = divmod(index, config.scenes)
        number, place = divmod(place, SHARD_SIZE)
        size = min(SHARD_SIZE, config.scenes - number * SHARD_SIZE)
        shard = load_shard(self.folder, self.split, config.cubes, number)
        item = shuffled(epoch * size + place, size, seed)
        state = shard["state"][item]
        observations = {"rgb": [shard["rgb"][item]], "state": [State(state)], "nothing": []}[config.observe]
        random = Random(f"{seed} {index} {config.observe}")
        pairs = draw_pairs(Scene.from_state(state), config, random, self.wordings)
        return Example(prompts.prefix(observations), spare=pairs)

    def validation_sets(self) -> dict[str, "TampSource"]:
        """Each task on validation scenes, and each kind of request in the validation wordings too."""

        def only(task: str, wordings: str) -> TampSource:
            config = self.config.model_copy(update={"tasks": {task: 1.0}, "plain": 0.0, "filler": 0.0})
            return TampSource(config, self.folder, "validation", wordings)

        tasks = [] if self.config.observe == "nothing" else list(self.config.tasks)
        reworded = [task for task in tasks if task in practice.REQUESTS and task != "unstack"]
        plain = {f"{task}-plain": only(task, "paper") for task in tasks if task in ("p1", "p2")}
        return (
            {task: only(task, "train") for task in tasks}
            | plain
            | {f"{t}-reworded": only(t, "validation") for t in reworded}
        )
