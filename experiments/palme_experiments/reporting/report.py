"""`palme report`: everything under some folders, as Markdown, LaTeX, CSV and one HTML page."""

import base64
import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2

from palme_encoders.errors import InputError
from palme_encoders.files import METRICS, write_atomically
from palme_experiments.evaluation.episode import Episode, read_episodes
from palme_experiments.evaluation.job import RESULTS, Results
from palme_experiments.reporting import formats, tables
from palme_experiments.reporting.curves import draw_curves
from palme_experiments.reporting.tables import Table

_SHOWN = {False: 20, True: 5}  # failures and successes that a cell opens, which bounds the page's size
_EXAMPLES = 3  # failures of each cell that the tables list
_OWN_MARK = b"palme report"
Links = dict[tuple[int, int], str]  # (row, column) -> anchor


class Run(NamedTuple):
    label: str
    folder: Path
    results: Results


class Cell(NamedTuple):
    anchor: str
    title: str
    folder: str
    total: int
    episodes: list[Episode]


def _find(folders: Sequence[Path], name: str) -> list[Path]:
    return list({path.resolve(): path for folder in folders for path in sorted(folder.rglob(name))}.values())


def _groups(paths: Sequence[Path]) -> list[list[Run]]:
    """Runs that saw the same scenes. Where two have one label, their folders tell them apart."""
    groups = defaultdict(list)
    for path in paths:
        results = Results.from_file(path)
        groups[tables.conditions(results)].append(Run(results.label, path.parent, results))
    for runs in groups.values():
        uses = Counter(run.label for run in runs)
        runs[:] = [
            run._replace(label=f"{run.label} ({run.folder})") if uses[run.label] > 1 else run for run in runs
        ]
        runs.sort(
            key=lambda run: {"blind": 1, "oracle": 2, "random": 3, "noop": 4}.get(run.results.planner, 0)
        )
    return list(groups.values())


def _sample(folder: Path, task: str) -> list[Episode]:
    kept: dict[bool, list[Episode]] = {False: [], True: []}
    for episode in read_episodes(folder, task):
        if len(kept[episode.success]) < _SHOWN[episode.success]:
            kept[episode.success].append(episode)
    return kept[False] + kept[True]


def _group_tables(runs: Sequence[Run], cells: list[Cell]) -> list[tuple[Table, Links]]:
    """Also appends the cells that the success table links to."""
    labels, folders, results = zip(*runs, strict=True)
    tasks, conditions = tables.tasks_of(results), tables.conditions(results[0])
    links: Links = {}
    examples = []
    for column, run in enumerate(runs, 1):
        for row in run.results.rows:
            episodes = _sample(run.folder, row.task)
            anchor = links[tasks.index(row.task), column] = f"cell-{len(cells)}"
            title = f"{run.label}: {row.task}, {conditions}"
            cells.append(Cell(anchor, title, os.path.relpath(run.folder), row.episodes, episodes))
            examples += [
                [
                    run.label,
                    row.task,
                    str(e.seed),
                    e.goal,
                    textwrap.shorten("; ".join(_replies(e)), 160),
                    e.cause,
                ]
                for e in episodes[:_EXAMPLES]
                if e.cause and run.results.planner not in ("noop", "random", "blind")
            ]
    header = ["Planner", "Task", "Seed", "Goal", "What it did", "Cause"]
    others = (
        tables.failure_table(results, labels),
        Table(f"First failures: {conditions}", header, examples),
        tables.paired_table(results, labels, folders),
    )
    return [(tables.success_table(results, labels), links), *((table, {}) for table in others if table.rows)]


def _replies(episode: Episode) -> list[str]:
    return [decision.step if episode.environment else decision.reply for decision in episode.decisions]


def _summary_rows(runs: Sequence[Run]) -> Iterator[list[object]]:
    yield [
        "conditions",
        "planner",
        "inputs",
        "task",
        "successes",
        "episodes",
        "ci95_low",
        "ci95_high",
        *tables.BLAMED,
        "metric",
        "value",
    ]
    for label, _, results in runs:
        for row in results.rows:
            blame = (row.blame.get(part, 0) for part in tables.BLAMED)
            named = tables.conditions(results), label, " ".join(results.inputs), row.task
            yield [*named, row.successes, row.episodes, *row.ci95, *blame, *row.measure]


def _episode_rows(runs: Sequence[Run]) -> Iterator[list[object]]:
    yield ["conditions", "planner", "task", "seed", "goal", "replies", "success", "cause", "blame"]
    for label, folder, results in runs:
        for row in results.rows:
            for e in read_episodes(folder, row.task):
                outcome = (
                    "; ".join(_replies(e)),
                    None if row.successes is None else int(e.success),
                    e.cause,
                    e.blame,
                )
                yield [tables.conditions(results), label, row.task, e.seed, e.goal, *outcome]


def _page(**values: object) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(values)


def write_report(folders: Sequence[Path]) -> list[Path]:
    """Writes into the first folder, replacing an earlier report and nothing else."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
    groups, metrics = _groups(_find(folders, RESULTS)), _find(folders, METRICS)
    if not groups and not metrics:
        raise InputError(
            f"No {RESULTS} or {METRICS} is under {' or '.join(map(str, folders)) or 'no folder'}."
        )
    cells: list[Cell] = []
    linked = [table for runs in groups for table in _group_tables(runs, cells)]
    plain, runs = [table for table, _ in linked], [run for runs in groups for run in runs]
    curves = {
        f"report-curves-{n}.png": draw_curves(path, path.resolve().parent.name)
        for n, path in enumerate(metrics, 1)
    }
    texts = {
        "report.html": _page(tables=linked, cells=cells, curves=curves.values()),
        "report.md": formats.markdown(plain, list(curves)),
        "report.tex": formats.latex(plain, list(curves)),
        "report.csv": formats.comma_separated(_summary_rows(runs)),
        "report-episodes.csv": formats.comma_separated(_episode_rows(runs)),
    }
    files = {folders[0] / name: text.encode() for name, text in texts.items()}
    files |= {folders[0] / name: picture for name, picture in curves.items()}
    page = folders[0] / "report.html"
    if (taken := [path for path in files if path.exists()]) and not (
        page.exists() and _OWN_MARK in page.read_bytes()
    ):
        raise InputError(
            f"{taken[0]} is not from an earlier report, and nothing is overwritten. Move it away."
        )
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)
