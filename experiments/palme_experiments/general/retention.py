"""`palme retention`: the share of its base's general abilities that a fine-tune keeps."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically
from palme_experiments.evaluation.evaluate import evaluate
from palme_experiments.evaluation.job import Job
from palme_experiments.evaluation.statistics import mean_ratio_interval
from palme_experiments.evaluation.suites import find_suite
from palme_experiments.evaluation.summary import item_scores
from palme_experiments.reporting.retention import Retention
from palme_experiments.studies import chosen_arms

RETENTION = "retention"


def measure_retention(model: str, base: str, data: Mapping[str, tuple[str, ...]], folder: Path) -> Retention:
    """`data` has the files of each suite. The same call resumes."""
    suites = {name: find_suite(name, files) for name, files in data.items() if files}
    if not suites:
        raise InputError(f"Give files for at least one of {', '.join(f'--{name}' for name in data)}.")
    sides = {"before": base, "after": model}
    chosen_arms(folder, RETENTION, list(sides), ())
    results, scores = {}, dict[str, list[np.ndarray]]()
    for side, weights in sides.items():
        jobs = (Job.read({"suite": name, "model": weights, "data": data[name]}, RETENTION) for name in suites)
        results[side] = [evaluate(job, folder / side / job.suite)[0] for job in jobs]
        scores[side] = [
            item_scores(folder / side / name, name, task, row)
            for name, suite in suites.items()
            for task, row in suite.rows.items()
        ]
        if useless := [row.task for run in results["before"] for row in run.rows if not row.measure[1]]:
            raise InputError(f"The base scores 0 on {useless[0]}, so there is no share of it to keep.")
    ci95 = mean_ratio_interval(scores["before"], scores["after"])
    result = Retention(before=results["before"], after=results["after"], ci95=ci95)
    write_atomically(folder / f"{RETENTION}.json", (result.model_dump_json(indent=1) + "\n").encode())
    return result
