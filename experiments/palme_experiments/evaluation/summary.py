"""A row's figure, from the records of its episodes."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from palme_encoders.errors import InputError
from palme_envs.grammar import YES
from palme_experiments.evaluation.episode import EPISODES, read_episodes
from palme_experiments.evaluation.job import RowResult
from palme_experiments.evaluation.statistics import f1, mean_interval, wilson
from palme_experiments.evaluation.suites import FileRow, Row, StillRow
from palme_experiments.general.metrics import cider, vqa_accuracy


def item_scores(folder: Path, suite: str, name: str, row: Row) -> np.ndarray:
    """In the order of their seeds. Where a row counts successes, each is 0 or 1."""
    if not isinstance(row, FileRow) or suite == "text":
        return np.array([episode.success for episode in read_episodes(folder, name)], float)
    answers = {episode.seed: episode.decisions[0].reply for episode in read_episodes(folder, name)}
    given, references = list(answers.values()), [row.items[number].references for number in answers]
    if suite == "captions":
        return cider(given, references)
    return np.array(list(map(vqa_accuracy, given, references, strict=True)))


def summarise(folder: Path, suite: str, name: str, row: Row, count: int) -> RowResult:
    outcomes = Counter(
        (episode.success, episode.cause, episode.blame) for episode in read_episodes(folder, name)
    )
    if outcomes.total() != count:
        raise InputError(
            f"{folder / EPISODES / name} holds {outcomes.total()} episodes, not {count}; it is damaged."
        )
    if isinstance(row, FileRow) and suite != "text":
        metric, most = ("cider", 10) if suite == "captions" else ("accuracy", 1)
        scores = item_scores(folder, suite, name, row)
        ci95 = mean_interval(scores, most)
        return RowResult.model_validate(
            {"task": name, "successes": None, "episodes": count, "ci95": ci95, metric: float(scores.mean())}
        )
    successes, causes, blamed = 0, Counter[str](), Counter[str]()
    for (success, cause, part), times in outcomes.items():
        successes += success * times
        causes.update({cause: times} if cause else {})
        blamed.update({part: times} if part else {})
    metrics: dict[str, Any] = {}
    if isinstance(row, StillRow) and row.yes_or_no:
        hits = sum(episode.success and episode.expected == YES for episode in read_episodes(folder, name))
        metrics["f1"] = f1(hits, count - successes)
    ci95 = wilson(successes, count)
    return RowResult(
        task=name, successes=successes, episodes=count, ci95=ci95, causes=causes, blame=blamed, **metrics
    )
