"""Language-Table examples: one layout, requests of one task, then questions while the row has room.

The encoder's detector is frozen, so true positions with noise like its own stand in for it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, field_validator

from palme import Model
from palme.mixtures import Example
from palme_encoders.objects import Detections
from palme_envs.language_table import board, errands, goals, practice, wordings
from palme_envs.language_table.grammar import GRAMMAR, print_command
from palme_envs.language_table.questions import DRILLS, QUESTIONS, failure
from palme_envs.tamp.practice import scatter_filler
from palme_experiments.training.sources import Source, SourceConfig, as_typed, known_tasks
from palme_policies.prompts import Exchange, Form

TASKS = (*practice.LESSONS, *DRILLS)
_LESSONS = practice.LESSONS | {"errand": errands.lesson}
_ASKED = DRILLS | {"failure": failure}
_POSITION_NOISE = 0.001  # metres
_MOST_PAIRS = 12


class BoardSourceConfig(SourceConfig):
    type: Literal["language-table"]
    observe: Literal["detections", "nothing"] = "detections"
    tasks: dict[str, PositiveFloat] = Field(default_factory=lambda: dict.fromkeys(TASKS, 1.0), min_length=1)
    filler: float = Field(default=0.0, ge=0, le=1)  # the share of requests that get words which say nothing
    misread: float = Field(default=0.0, ge=0, le=1)  # the share of long tasks with one block seen wrongly
    hidden: float = Field(
        default=0.0, ge=0, le=1
    )  # the share of tasks under way with a touching block unseen

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: dict[str, float]) -> dict[str, float]:
        return known_tasks(tasks, (*_LESSONS, *_ASKED))

    def build(self, folder: Path, model: Model) -> BoardSource:
        return BoardSource(self, Form.of(model))


def _questions(layout: np.ndarray, names: list[str], random: Random) -> Iterator[Exchange]:
    for _ in range(_MOST_PAIRS):
        if question := _ASKED[random.choice(names)](layout, random):
            yield as_typed(question[0], [], question[1], random)


def _misread(found: np.ndarray, block: int, random: Random) -> None:
    """As the detector errs: the block is missed, or taken for another shape."""
    alike = [kind for kind in range(board.KINDS) if board.colour_of(kind) == board.colour_of(block)]
    if random.random() < 0.6:
        found[random.choice([kind for kind in alike if not found[kind, 0]])] = found[block]
    found[block] = 0


def _hide(found: np.ndarray, random: Random) -> None:
    """One or two blocks that touch another: the detector errs most where they run together."""
    centres, blocks = board.centres(found), board.blocks_in(found)
    touching = [b for b in blocks if np.sort(board.length(centres[blocks] - centres[b]))[1] < 0.05]
    for block in random.sample(touching, min(len(touching), random.choice((1, 1, 2)))):
        if random.random() < 0.6:
            found[block] = 0
        else:
            _misread(found, block, random)


@dataclass(frozen=True)
class BoardSource(Source):
    config: BoardSourceConfig
    form: Form = field(default_factory=Form)
    split: str = "train"

    def example(self, index: int, seed: int) -> Example:
        random = Random(f"{self.split} {seed} {index} {self.config.observe}")
        task = random.choices(list(self.config.tasks), list(self.config.tasks.values()))[0]
        if task in _ASKED:
            layout = practice.any_layout(random)
            pairs = _questions(layout, [task], random)
        else:
            layout, requests = _LESSONS[task](random)
            pairs = (self._pair(r, layout, random) for r in itertools.islice(requests, _MOST_PAIRS))
            if self.split == "train":
                pairs = itertools.chain(pairs, _questions(layout, list(QUESTIONS), random))
        found = layout[:, :3].copy()
        found[:, 1:] += np.random.default_rng(random.getrandbits(64)).normal(
            0, _POSITION_NOISE, (len(found), 2)
        )
        if task in goals.LONG_TASKS and random.random() < self.config.misread:
            _misread(found, random.choice(board.blocks_in(found)), random)
        elif task.endswith("-underway") and random.random() < self.config.hidden:
            _hide(found, random)
        return self.form.example([Detections(found)] * (self.config.observe != "nothing"), pairs)

    def _pair(self, request: practice.Request, layout: np.ndarray, random: Random) -> Exchange:
        template = request.template
        if random.random() < self.config.filler:
            # A made-up word beside a short command would read as an unknown verb.
            template = (
                scatter_filler(template, random)
                if request.goal.block is None or request.goal.task == "closest"
                else wordings.politely(template, random)
            )
        text = wordings.fill(template, request.goal, layout, random)
        history = [print_command(request.last_command)] if request.last_command else []
        return as_typed(text, history, GRAMMAR.print(request.reply), random)

    def validation_sets(self) -> dict[str, BoardSource]:
        tasks = [] if self.config.observe == "nothing" else list(self.config.tasks)
        return {
            task: BoardSource(
                self.config.model_copy(
                    update={"tasks": {task: 1.0}, "filler": 0.0, "misread": 0.0, "hidden": 0.0}
                ),
                self.form,
                "validation",
            )
            for task in tasks
        }
