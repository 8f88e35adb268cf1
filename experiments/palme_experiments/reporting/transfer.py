"""The transfer study as tables and a plot."""

import io
import itertools
from typing import Any, Literal, NamedTuple

import numpy as np
import pydantic
from matplotlib.figure import Figure

from palme_experiments.evaluation.job import Results
from palme_experiments.evaluation.statistics import mean_interval, wilson
from palme_experiments.reporting.tables import MISSING, Table

# Driess et al. 2023, in percent: the mean of p1 and p2 at 1% of the data, and the best `sort`.
_PAPER = {
    "frozen-alone": 31.8,
    "from-nothing": 42.9,
    "tuned-alone": 48.6,
    "frozen-mixture": 74.3,
    "tuned-mixture": 94.9,
    "sort-40-mixture": 58.8,
}
_TITLES = {"tamp": "TAMP at 1% of the data", "language-table": "Language-Table from a few demonstrations"}
_NOTE = (
    "The planners see only the image. An arm's 95% interval covers both Student's over its training "
    "seeds, if it has several, and Wilson's over its test scenes."
)


class Trial(pydantic.BaseModel):
    arm: str
    training_seed: int
    results: Results


class Study(pydantic.BaseModel):
    format_version: Literal[1] = 1
    trials: list[Trial]


class _Arm(NamedTuple):
    name: str
    runs: list[Results]

    @property
    def rates(self) -> np.ndarray:
        """Of each training seed, over all rows."""
        return np.array([np.mean([row.measure[1] for row in run.rows]) for run in self.runs])

    @property
    def interval(self) -> tuple[float, float]:
        """Seeds share their test scenes, so seeds that agree do not make the result certain."""
        scenes = sum(row.episodes for row in self.runs[0].rows)
        intervals = [wilson(round(self.rates.mean() * scenes), scenes)]
        if len(self.runs) > 1:
            intervals.append(mean_interval(self.rates, 1.0))
        return min(low for low, _ in intervals), max(high for _, high in intervals)

    def cells(self) -> list[str]:
        counts = (
            f"{rows[0].task}: {', '.join(str(row.successes) for row in rows)} of {rows[0].episodes}"
            for rows in zip(*(run.rows for run in self.runs), strict=True)
        )
        low, high = self.interval
        mean = f"{self.rates.mean():.1%} [{100 * low:.1f}, {100 * high:.1f}]"
        paper = f"{_PAPER[self.name]}%" if self.name in _PAPER else MISSING
        return [self.name, "; ".join(counts), mean, paper]


def _arms(study: Study) -> list[_Arm]:
    by_arm = itertools.groupby(study.trials, lambda trial: trial.arm)
    return [_Arm(name, [trial.results for trial in trials]) for name, trials in by_arm]


def study_tables(study: Study) -> list[Table]:
    header = "Arm", "Successes, by training seed", "Mean", "Paper"
    by_suite = itertools.groupby(_arms(study), lambda arm: arm.runs[0].suite)
    return [Table(_TITLES[suite], header, [a.cells() for a in arms], [_NOTE]) for suite, arms in by_suite]


def draw_study(study: Study) -> bytes:
    """A PNG with a bar for each arm."""
    arms = _arms(study)
    figure = Figure(figsize=(7.5, 1.3 + 0.35 * len(arms)), layout="constrained")
    axes = figure.subplots()
    legend: dict[str, Any] = {}
    for place, arm in enumerate(arms):
        legend["mean"] = axes.barh(place, 100 * arm.rates.mean(), 0.65, color="#9ecae1")
        legend["95% interval"] = axes.hlines(place, *np.multiply(arm.interval, 100), color="black")
        legend["a training seed"] = axes.scatter(100 * arm.rates, [place] * len(arm.runs), 14, "black")
        legend["the paper"] = axes.scatter(_PAPER.get(arm.name, np.nan), place, 60, "#d95f02", marker="d")
    axes.set_yticks(range(len(arms)), [arm.name for arm in arms])
    axes.set(xlim=(0, 101), ylim=(len(arms) - 0.5, -0.5), xlabel="success on test scenes, %")
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=len(legend), frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
