"""General scores before and after a fine-tune, as a table."""

import statistics
from typing import Literal

import pydantic

from palme_experiments.evaluation.job import Results
from palme_experiments.reporting.tables import MISSING, Table, rate

_NOTE = (
    "Intervals are 95%: Wilson's for counts, Student's for other scores, and for the mean of the ratios a "
    "bootstrap that draws the same items for both models."
)


class Retention(pydantic.BaseModel):
    format_version: Literal[1] = 1
    before: list[Results]  # of each suite
    after: list[Results]
    ci95: tuple[float, float]  # of the mean of the rows' ratios


def retention_table(retention: Retention) -> Table:
    sides = retention.before, retention.after
    pairs = list(zip(*([row for run in runs for row in run.rows] for runs in sides), strict=True))
    ratios = [after.measure[1] / before.measure[1] for before, after in pairs]
    rows = [[a.task, rate(a), rate(b), f"{ratio:.1%}"] for (a, b), ratio in zip(pairs, ratios, strict=True)]
    low, high = retention.ci95
    mean = ["mean", MISSING, MISSING, f"{statistics.mean(ratios):.1%} [{100 * low:.1f}, {100 * high:.1f}]"]
    header = "Task", *(runs[0].label for runs in sides), "Kept"
    return Table("General abilities that are kept", header, [*rows, mean], [_NOTE])
