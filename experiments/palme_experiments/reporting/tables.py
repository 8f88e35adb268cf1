"""Results as tables of plain text. The formats do all the escaping."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from palme_envs.language_table.goals import TASKS
from palme_envs.robots import ROBOTS
from palme_experiments.evaluation.episode import read_episodes
from palme_experiments.evaluation.job import Results, RowResult
from palme_experiments.evaluation.statistics import SIGNIFICANCE, mcnemar

# The best figure from pixels for each task in Driess et al. 2023, in percent; for TAMP, at full data.
_PAPER = {
    "tamp": {"q1": 99.6, "q2": 99.1, "q3": 100.0, "q4": 98.9, "p1": 98.1, "p2": 95.7},
    "language-table": {"closest": 90.0, "sort": 58.8, "group": 64.4},
}
_TRUE_INPUTS = {"state", "start", "goal", "masks", "view_masks"}
BLAMED = ("stop", "planner", "policy", "several")
MISSING = "-"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def conditions(results: Results) -> str:
    """Runs with equal conditions saw the same scenes, and share a table."""
    parts = [results.suite, f"{results.split} scenes", f"seed {results.seed}"]
    return ", ".join(parts + ["disturbed"] * results.disturb)


def rate(row: RowResult) -> str:
    low, high = row.ci95
    name, share = row.measure
    if row.successes is None:
        return f"{name.replace('cider', 'CIDEr')} {share:.3f} (of {row.episodes}) [{low:.3f}, {high:.3f}]"
    f1 = "".join(f"F1 {value:.3f}; " for key, value in (row.model_extra or {}).items() if key == "f1")
    return f"{f1}{share:.1%} ({row.successes}/{row.episodes}) [{100 * low:.1f}, {100 * high:.1f}]"


def describe_inputs(keys: Sequence[str]) -> str:
    return ", ".join(f"true {key}" if key in _TRUE_INPUTS else key for key in keys) or "no observation"


def _are_counts(runs: Sequence[Results]) -> bool:
    return all(row.successes is not None for run in runs for row in run.rows)


def tasks_of(runs: Sequence[Results]) -> list[str]:
    return list(dict.fromkeys(row.task for run in runs for row in run.rows))


def success_table(runs: Sequence[Results], labels: Sequence[str] = ()) -> Table:
    """A row for each task and a column for each run."""
    labels = labels or [run.label for run in runs]
    rates = [{row.task: rate(row) for row in run.rows} for run in runs]
    tasks = tasks_of(runs)
    header, rows = ["Task", *labels], [[task, *(run.get(task, MISSING) for run in rates)] for task in tasks]
    notes = [
        "Success, counts and the Wilson 95% interval."
        if _are_counts(runs)
        else "Means and Student's 95% interval.",
        "Planners' inputs, besides the goal and their history: "
        + "; ".join(
            f"{label}: {describe_inputs(run.inputs)}" for label, run in zip(labels, runs, strict=True)
        )
        + ".",
    ]
    if any(task.endswith("-executed") or task in (*TASKS, *ROBOTS["kitchen"].tasks) for task in tasks):
        policies = dict.fromkeys(
            f"{run.policy} (inputs: {describe_inputs(run.policy_inputs)})" for run in runs
        )
        notes.append(f"Skills in executed rows: {'; '.join(policies)}.")
    paper = _PAPER.get(runs[0].suite, {})
    if paper.keys() & set(tasks) and not runs[0].disturb:
        header.append("Paper")
        rows = [[*row, f"{paper[row[0]]}%" if row[0] in paper else MISSING] for row in rows]
        notes.append(
            "Paper: PaLM-E's best from pixels, on its own scenes. It is a reference, not the same test."
        )
    return Table(f"Success: {conditions(runs[0])}", header, rows, notes)


def failure_table(runs: Sequence[Results], labels: Sequence[str] = ()) -> Table:
    rows = [
        [
            label,
            row.task,
            "; ".join(
                f"{cause} ({count})" for cause, count in sorted(row.causes.items(), key=lambda c: -c[1])
            ),
            *(str(row.blame.get(part, 0)) if row.blame else MISSING for part in BLAMED),
        ]
        for label, run in zip(labels or [run.label for run in runs], runs, strict=True)
        for row in run.rows
        if row.causes
    ]
    note = (
        "A failed episode runs again with the oracle's decision to stop, then its planner, then the scripted "
        'policy. It counts under the first swap that mends it, or under "several".'
    )
    return Table(f"Failures: {conditions(runs[0])}", ["Planner", "Task", "Causes", *BLAMED], rows, [note])


def paired_table(runs: Sequence[Results], labels: Sequence[str], folders: Sequence[Path]) -> Table:
    """Every two runs on the scenes that they share, leaving out the floors (no-op, random)."""
    rows = []
    compared = [index for index, run in enumerate(runs) if run.planner not in ("noop", "random")]
    for task in tasks_of(runs) if _are_counts(runs) else ():
        outcomes = {
            i: {episode.seed: episode.success for episode in read_episodes(folders[i], task)}
            for i in compared
        }
        for a, b in itertools.combinations(compared, 2):
            if shared := outcomes[a].keys() & outcomes[b].keys():
                only_a = sum(outcomes[a][seed] > outcomes[b][seed] for seed in shared)
                only_b = sum(outcomes[a][seed] < outcomes[b][seed] for seed in shared)
                p = mcnemar(only_a, only_b)
                verdict = (
                    "cannot tell" if p >= SIGNIFICANCE else f"{'A' if only_a > only_b else 'B'} is better"
                )
                rows.append(
                    [
                        task,
                        labels[a],
                        labels[b],
                        *map(str, (len(shared), only_a, only_b)),
                        f"{p:.3g}",
                        verdict,
                    ]
                )
    header = ["Task", "A", "B", "Scenes", "Only A", "Only B", "p", "Verdict"]
    note = f"McNemar's exact test at the {SIGNIFICANCE:.0%} level, for each line by itself."
    return Table(f"Paired comparisons: {conditions(runs[0])}", header, rows, [note])


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def benchmark_table(results: Mapping[str, Any]) -> Table:
    rows = [
        [
            row["name"],
            f"{_figure(row['value'])} {row['unit']}",
            row["beside"],
            _figure(row["reference"]),
            f"{row['ratio']:.2f}",
        ]
        for row in results["rows"]
    ]
    return Table(
        "Benchmarks", ["Measure", "palme", "Beside", "Its value", "Ratio"], rows, [results["machine"]]
    )


def parity_table(results: Mapping[str, Any]) -> Table:
    rows = [
        [
            row["checkpoint"],
            f"{row['gap']:.1e}",
            f"{row['same_text']}/{row['photographs']}" if "photographs" in row else MISSING,
        ]
        for row in results["rows"]
    ]
    header = ["Checkpoint", "Largest difference", "Photographs with the same greedy text"]
    return Table(
        "Parity", header, rows, ["Logits of the models and last features of the towers, in float32."]
    )


def views_table(results: Mapping[str, Any]) -> Table:
    rows = [
        [
            row["weights"],
            row["scenes"],
            f"{row['fg_ari']:.3f}",
            *(f"{row[name]:.1f} dB" for name in ("psnr", "foreground_psnr")),
        ]
        for row in results["rows"]
    ]
    note = (
        f"Means over {results['scenes']} test scenes a line. Each has one new view, at least "
        f"{results['fewest_degrees']}° from all three that were given."
    )
    return Table("OSRT on new views", ["Weights", "Cubes", "FG-ARI", "PSNR", "PSNR on cubes"], rows, [note])
