"""The encoders' results as tables, beside the paper's."""

from typing import Literal

import pydantic

from palme_experiments.evaluation.job import Results
from palme_experiments.reporting.tables import MISSING, Table, describe_inputs, rate

_TASKS = ("q1", "q2", "q3", "q4", "p1", "p2")
# Driess et al. 2023, in percent and in the order of _TASKS, by suite, data and our nearest input.
_PAPER: dict[tuple[str, str, str], tuple[float | None, ...]] = {
    ("tamp", "full", "state"): (100.0, 98.4, 99.7, 98.5, 97.6, 96.0),
    ("tamp", "full", "vit"): (None, 97.1, 100.0, 98.9, 97.5, 95.2),
    ("tamp", "full", "token-learner"): (None, 60.7, 90.8, 94.3, 70.7, 69.2),
    ("tamp", "full", "osrt"): (99.6, 99.1, 100.0, 98.8, 98.1, 95.7),
    ("tamp", "1%", "state"): (99.4, 89.8, 90.3, 88.3, 45.0, 46.1),
    ("tamp", "1%", "vit"): (None, 45.9, 78.4, 92.2, 30.6, 32.9),
    ("tamp", "1%", "object-vit"): (34.7, 54.6, 74.6, 91.6, 24.0, 14.7),
    ("tamp", "1%", "osrt"): (99.7, 98.2, 100.0, 93.7, 82.5, 76.2),
    ("tamp", "text", "saycan"): (None, None, None, None, 38.7, 33.3),
    ("tamp-6", "full", "state"): (100.0, 98.5, 94.0, 89.3, 95.3, 81.4),
    ("tamp-8", "full", "state"): (100.0, 98.3, 95.3, 89.8, 91.3, 89.3),
    ("tamp-8", "full", "state-no-referrals"): (60.0, 67.1, 94.1, 81.2, 49.3, 49.3),
}
_SCENES = {"tamp": "3 to 5", "tamp-6": "6", "tamp-8": "8", "tamp-alike": "3 to 5, alike"}
_PAPER_NOTE = (
    "Paper: PaLM-E on its own scenes, a reference and not the same test. Its ViT has 4 billion pretrained "
    "parameters, and its decoder is pretrained in every line but the state's at 1%. Ours start from nothing."
)


class Line(pydantic.BaseModel):
    name: str
    data: str
    results: Results


class Comparison(pydantic.BaseModel):
    format_version: Literal[1] = 1
    lines: list[Line]


def _table(title: str, lines: list[Line], tasks: tuple[str, ...]) -> Table:
    rows, inputs = [], {}
    for line in lines:
        rates = {row.task: rate(row) for row in line.results.rows}
        if rates.keys() & set(tasks):
            paper = dict(
                zip(_TASKS, _PAPER.get((line.results.suite, line.data, line.name), ()), strict=False)
            )
            theirs = " / ".join(str(paper[task] or MISSING) for task in tasks) if paper else MISSING
            ours = (rates.get(task, MISSING) for task in tasks)
            rows.append([_SCENES[line.results.suite], line.data, line.name, *ours, theirs])
            inputs[line.name] = describe_inputs(line.results.inputs)
    notes = [
        "Success, counts and the Wilson 95% interval.",
        "Inputs besides the goal: " + "; ".join(f"{name}: {keys}" for name, keys in inputs.items()) + ".",
        *["OSRT's true masks only give each slot its object's number."] * ("osrt" in inputs),
        *["SayCan's true state only gives its affordances."] * ("saycan" in inputs),
        _PAPER_NOTE,
    ]
    return Table(title, ["Cubes", "Data", "Input", *tasks, "Paper"], rows, notes)


def comparison_tables(comparison: Comparison) -> list[Table]:
    lines = sorted(comparison.lines, key=lambda line: list(_SCENES).index(line.results.suite))
    return [_table("Planning", lines, _TASKS[4:]), _table("Questions", lines, _TASKS[:4])]
