"""Runs chunks of the suites `captions`, `vqa` and `text`."""

from collections.abc import Sequence

import numpy as np

import palme
from palme_experiments.data.coco import Picture
from palme_experiments.evaluation.episode import Decision, Episode, to_lines
from palme_experiments.evaluation.job import Job
from palme_experiments.evaluation.suites import find_suite
from palme_experiments.evaluation.worker import Parts
from palme_experiments.general.items import Choice
from palme_policies.prompts import Exchange, Form
from palme_policies.senses import Senses

_MAX_TOKENS = {"captions": 48, "vqa": 12}


class GeneralWorker:
    def __init__(self, job: Job) -> None:
        self._job, self._rows = job, find_suite(job.suite, job.data).rows
        self._model = palme.load(job.model)
        sees = job.suite != "text" and job.planner == "model"
        self._senses = Senses(self._model if sees else None)
        if sees and self._senses.inputs != ("rgb",):
            raise palme.InputError(f"The suite {job.suite} needs a model that reads images and nothing else.")

    def parts(self) -> Parts:
        return Parts(self._senses.inputs, (), self._model.hash(), None, True, False)

    def run(self, name: str, numbers: Sequence[int]) -> bytes:
        items = [self._rows[name].items[number] for number in numbers]  # type: ignore[union-attr]
        if self._job.suite == "text":
            return to_lines(list(map(self._choose, numbers, items, strict=True)))
        return to_lines(self._answer(numbers, items))

    def _answer(self, numbers: Sequence[int], items: Sequence[Picture]) -> list[Episode]:
        texts = [item.prompt for item in items]
        sentences = [
            Form.of(self._model).prompt(self._senses({"rgb": item.image}), Exchange(text))
            for item, text in zip(items, texts, strict=True)
        ]
        replies = self._model.generate_batch(sentences, _MAX_TOKENS[self._job.suite])
        return [
            Episode(
                seed=number,
                goal=f"{item.image.name}: {text}",
                expected=" | ".join(item.references),
                decisions=[Decision(answer=reply.text.strip())],
            )
            for number, item, text, reply in zip(numbers, items, texts, replies, strict=True)
        ]

    def _choose(self, number: int, item: Choice) -> Episode:
        try:
            scores = self._model.score_batch(item.options)
        except palme.InputError as error:
            raise palme.InputError(f"Item {number + 1}: {error}") from None
        best = int(np.argmax([score.log_probability / score.tokens for score in scores]))
        right = best == item.gold if scores[1:] else scores[0].greedy
        return Episode(
            seed=number,
            goal=item.options[item.gold][0],
            expected=item.options[item.gold][1],
            decisions=[Decision(answer="".join(item.options[best]))] if scores[1:] else [],
            success=right,
            cause=None if right else "wrong answer",
        )
