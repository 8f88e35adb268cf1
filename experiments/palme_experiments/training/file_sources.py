"""Users' images, questions and answers: tables, COCO captions, VQA files and LeRobot datasets."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import ClassVar, Literal, Self

from pydantic import PositiveInt, model_validator

from palme import InputError, Model
from palme.mixtures import Example, shuffled
from palme_envs.grammar import REFUSE, Plan
from palme_experiments.data import coco, tables
from palme_experiments.data.index import Index, made_once, write_index
from palme_experiments.data.records import Asked, Record, Still
from palme_experiments.general.items import data_files
from palme_experiments.training.sources import FilesConfig, Source
from palme_policies.interfaces import canonical
from palme_policies.loading import load_robot
from palme_policies.prompts import Exchange, Form, told
from palme_policies.senses import Senses
lazy from palme_experiments.data.lerobot import Frame, LeRobotDataset  # pyarrow is slow to import

_WHICH_TASK = "What is the robot doing?"


class _RecordsConfig(FilesConfig):
    def inputs(self) -> list[Path]:
        """The files whose contents decide the records."""
        raise NotImplementedError

    def records(self) -> Iterator[Record]:
        raise NotImplementedError

    def form(self, model: Model) -> Form:
        return Form.of(model)

    def build(self, folder: Path, model: Model) -> RecordSource:
        def longest(record: Record) -> int:
            return max(_tokens(model, asked) for asked in record.asked)

        settings = self.model_dump(exclude=set(FilesConfig.model_fields) - {"path"}), model.tokenizer_hash()
        path = made_once(
            folder / "data", self.inputs(), settings, lambda p: write_index(p, self.records(), longest)
        )
        if not (index := Index(path)).size:
            raise InputError(f"{self.path} holds no records.")
        return RecordSource(self, Senses(model), self.form(model), index, *self.split(index.size))


def _wordings(question: str) -> tuple[str, str]:
    """As it is written, and as planners send it."""
    return question, canonical(question) or question


def _tokens(model: Model, asked: Asked) -> int:
    texts = {f" {', '.join(asked.history)} {wording} {asked.answer}" for wording in _wordings(asked.question)}
    return max(len(model.tokenizer.encode(text)) for text in texts)


class TableSourceConfig(_RecordsConfig):
    type: Literal["questions"]

    def inputs(self) -> list[Path]:
        return self.files(*tables.SUFFIXES)

    def records(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(map(tables.read_table, self.inputs()))


class CaptionSourceConfig(_RecordsConfig):
    type: Literal["captions"]
    judged_by: ClassVar = "tokens"

    def inputs(self) -> list[Path]:
        return list(data_files(self.type, [self.path]))

    def records(self) -> Iterator[Record]:
        for file in self.inputs():
            for picture in coco.read_captions(file):
                yield _about(
                    picture.image, file, [Asked(picture.prompt, c.strip()) for c in picture.references]
                )


class VqaSourceConfig(_RecordsConfig):
    type: Literal["vqa"]

    def inputs(self) -> list[Path]:
        return [path for file in data_files(self.type, [self.path]) for path in coco.vqa_files(file)]

    def records(self) -> Iterator[Record]:
        for file in data_files(self.type, [self.path]):
            for image, pictures in itertools.groupby(coco.read_vqa(file), lambda picture: picture.image):
                asked = [Asked(p.prompt, Counter(p.references).most_common(1)[0][0]) for p in pictures]
                yield _about(image, file, asked)


def _about(image: Path, file: Path, asked: list[Asked]) -> Record:
    return Record(origin=f"{file}, {image.name}", images=[Still(path=image.absolute())], asked=asked)


class LeRobotSourceConfig(_RecordsConfig):
    type: Literal["lerobot"]
    cameras: tuple[str, ...] = ()  # by default the dataset's first
    every: PositiveInt = 1  # frames, besides those at which a subtask starts
    robot: str | None = None  # whose planner the subtasks teach
    per_subtask: PositiveInt = 1  # frames, with `robot`

    @model_validator(mode="after")
    def _one_way_to_choose_frames(self) -> Self:
        if (self.every if self.robot else self.per_subtask) > 1:
            raise ValueError("frames are chosen by `per_subtask` with a `robot`, and else by `every`")
        return self

    def inputs(self) -> list[Path]:
        folder = Path(self.path)
        return sorted(
            path for part in ("meta", "data") for path in (folder / part).rglob("*") if path.is_file()
        )

    def form(self, model: Model) -> Form:
        return Form.of(model).stepwise() if self.robot and load_robot(self.robot).stepwise else Form.of(model)

    def records(self) -> Iterator[Record]:
        dataset = LeRobotDataset(Path(self.path))
        for frames in dataset.episodes(self.cameras or dataset.cameras[:1]):
            for frame, asked in (self._decisions if self.robot else self._descriptions)(frames):
                yield Record(origin=frame.origin, images=frame.images, asked=[asked])

    def _descriptions(self, frames: list[Frame]) -> Iterator[tuple[Frame, Asked]]:
        for number, frame in enumerate(frames):
            if number % self.every == 0 or (frame.begins and frame.subtask):
                task, subtask = frame.task, frame.subtask
                yield frame, Asked(task, subtask) if subtask else Asked(_WHICH_TASK, task)

    def _decisions(self, frames: list[Frame]) -> Iterator[tuple[Frame, Asked]]:
        """A short subtask repeats its frames, so that `done` weighs as much as a long skill."""
        starts = [number for number, frame in enumerate(frames) if frame.begins] + [len(frames)]
        spans = [(start, end) for start, end in itertools.pairwise(starts) if frames[start].subtask]
        if not spans:
            raise InputError(f"{frames[0].origin}: `robot` needs subtasks, and this episode has none.")
        steps = [str(frames[start].subtask) for start, _ in spans]
        for done, (start, end) in enumerate(spans):
            asked = self._planned(frames[start].task, steps, done)
            for part in range(self.per_subtask):
                yield frames[start + (end - start) * part // self.per_subtask], asked

    def _planned(self, task: str, steps: Sequence[str], done: int) -> Asked:
        robot = load_robot(self.robot or "")
        if robot.grammar is None:
            raise InputError(f"The robot {self.robot} has no grammar to write plans in.")
        skills = tuple(itertools.takewhile(lambda s: s != "done" and not s.startswith(REFUSE), steps[done:]))
        refusal = steps[done].removeprefix(REFUSE) if steps[done].startswith(REFUSE) else None
        history = tuple(told(steps[:done], robot.history, robot.stepwise))
        return Asked(task, robot.grammar.print(Plan(skills, refusal)), history)


@dataclass(frozen=True)
class RecordSource(Source):
    config: _RecordsConfig
    senses: Senses
    form: Form
    index: Index
    numbers: range
    held_out: range

    def example(self, index: int, seed: int) -> Example:
        record, random = (
            self.index[self.numbers[shuffled(index, len(self.numbers), seed)]],
            Random(f"{seed} {index}"),
        )
        asked = random.sample(record.asked, len(record.asked))
        return self._example(
            record, (one._replace(question=random.choice(_wordings(one.question))) for one in asked)
        )

    def _example(self, record: Record, asked: Iterable[Asked]) -> Example:
        try:
            images = [self.senses.picture(still.read()) for still in record.images]
        except InputError as error:
            raise InputError(f"{record.origin}: {error}") from None
        example = self.form.example(images, (Exchange(*one) for one in asked))
        return replace(example, origin=record.origin)

    def hardest(self, seed: int) -> list[Example]:
        return [
            self._example(record, [one._replace(question=wording)])
            for record in self.index.longest()
            for one in record.asked
            for wording in _wordings(one.question)
        ]

    def validation_sets(self) -> dict[str, RecordSource]:
        return {"held-out": replace(self, numbers=self.held_out)} if self.held_out else {}
