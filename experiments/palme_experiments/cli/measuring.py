"""Commands that make tables."""

import contextlib
import json as json_module
import sys
from pathlib import Path
from typing import Literal

from palme_encoders.errors import InputError
from palme_experiments.cli.shared import share_of, tell
lazy from palme_experiments import comparison, novel_views
lazy from palme_experiments.benchmarks.run import run_benchmarks
lazy from palme_experiments.evaluation import evaluate as evaluation
lazy from palme_experiments.evaluation.episode import read_episodes
lazy from palme_experiments.evaluation.job import Job
lazy from palme_experiments.evaluation.replay import replay as replayed
lazy from palme_experiments.folders import new_folder
lazy from palme_experiments.general.retention import measure_retention
lazy from palme_experiments.reporting.comparison import comparison_tables
lazy from palme_experiments.reporting.report import write_report
lazy from palme_experiments.reporting.retention import retention_table
lazy from palme_experiments.reporting.tables import benchmark_table, failure_table, success_table, views_table
lazy from palme_experiments.reporting.terminal import print_table
lazy from palme_experiments.reporting.transfer import study_tables
lazy from palme_experiments.transfer import TRANSFER, study
lazy from palme_experiments.video import check_video_path, write_video


def evaluate(
    suite: str,
    /,
    model: str = "small",
    planner: str = "model",
    policy: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    disturb: bool = False,
    open_loop: bool = False,
    retries: int | None = None,
    baselines: bool = False,
    rows: tuple[str, ...] = (),
    data: tuple[str, ...] = (),
    shots: int = 0,
    split: Literal["test", "validation"] = "test",
    skip_blame: bool = False,
    workers: int | None = None,
    hosts: int = 1,
    host: int = 0,
    out: Path | None = None,
    json: bool = False,
) -> None:
    """Evaluate a planner on a suite, and keep a record of every episode.

    Args:
        suite: tamp, tamp-6, tamp-8, tamp-alike, tamp-language, tamp-free, push, push-unseen-pairs,
            push-upstream, language-table, language-table-reworded, language-table-questions, kitchen,
            kitchen-reworded, module:name of a Robot, or with --data captions, vqa or text.
        model: A bundled model, a folder or a Hugging Face id.
        planner: model, blind, oracle, saycan, random, noop, none (no planner) or module:name. Or ws://host:port
            for a whole agent behind an openpi server, which is sent the key in PALME_API_KEY.
        policy: scripted, push, a folder or module:name; by default push for Language-Table.
        episodes: For each row; by default the suite's own number.
        seed: Each seed has scenes of its own.
        disturb: A person interferes, and in the kitchen skills fail too. Executed rows only.
        open_loop: Run the first plan to its end without looking again. Executed rows only.
        retries: How often a skill is tried again if the model says it failed; by default 1 in the kitchen.
        baselines: Also evaluate the no-image, oracle and no-op planners.
        rows: Only these rows.
        data: Files or folders for captions, vqa or text. Each file is a row.
        shots: Solved plans from training scenes that every prompt begins with.
        split: Use validation scenes and wordings to choose between models.
        skip_blame: Do not run failed episodes again to find the part at fault.
        workers: Processes; by default one a core. Results do not depend on it.
        hosts: Machines that run this command with the same --out.
        host: Which of them this is, from 0.
        out: The folder for records; the same command resumes in it. By default a new one under ./runs.
        json: Print one JSON object.
    """
    parts = {"suite": suite, "planner": planner, "policy": policy or "", "model": model, "shots": shots}
    scenes = {
        "episodes": episodes,
        "seed": seed,
        "split": split,
        "only": rows,
        "data": data,
        "disturb": disturb,
    }
    job = Job.read(
        parts | scenes | {"replan": not open_loop, "retries": retries, "blame": not skip_blame}, "eval"
    )
    share = share_of(host, hosts, out)
    with contextlib.redirect_stdout(sys.stderr):
        if baselines:
            out = out or new_folder("eval")
            results = evaluation.evaluate_with_baselines(job, out, workers, share)
        else:
            only, out = evaluation.evaluate(job, out, workers, share)
            results = [only]
    tell(f"Records: {out}")
    if json:
        first, *others = (result.model_dump() for result in results)
        print(json_module.dumps(first | ({"baselines": others} if baselines else {})))
    else:
        print_table(success_table(results))
        print_table(failure_table(results[:1]))


def replay(folder: Path, /, row: str, seed: int, video: Path | None = None) -> None:
    """Replay an evaluated episode from its recorded actions, and check that it ends in the same state.

    Args:
        folder: What eval wrote.
        row: Such as p2-executed.
        seed: The episode's seed, as its record and the report show it.
        video: An .mp4 file to write.
    """
    episode = next((episode for episode in read_episodes(folder, row) if episode.seed == seed), None)
    if episode is None:
        raise InputError(f"{folder} has no episode with seed {seed} in a row named {row!r}.")
    if video:
        check_video_path(video)
        write_video([episode], video)
    else:
        list(replayed(episode))
    print(f"Replayed {len(episode.actions)} actions exactly: {episode.cause or 'success'}.")


def compare(out: Path, arms: tuple[str, ...] = (), episodes: int | None = None) -> None:
    """Train and evaluate every encoder at full data and at 1%, and write the table beside the paper's.

    Args:
        out: A new folder, or one that holds this comparison: the same command resumes.
        arms: Only these, such as state, osrt-1-percent or saycan.
        episodes: For each row; by default 500.
    """
    for table in comparison_tables(comparison.compare(out, arms, episodes, tell)):
        print_table(table)
    print(f"Tables: {out / comparison.COMPARISON}.md")


def transfer(
    out: Path,
    arms: tuple[str, ...] = (),
    seeds: int = 3,
    episodes: int | None = None,
    pretraining: str | None = None,
) -> None:
    """Measure what pretraining and co-training are worth when robot data is scarce.

    Args:
        out: A new folder, or one that holds this study: the same command resumes.
        arms: Only these, such as tuned-mixture, smolvlm-lora or sort-10-alone. A wrong name lists all.
        seeds: Training seeds for the paper's five arms and those with ten demonstrations. Others have one.
        episodes: For each row; by default the suite's own number.
        pretraining: A recipe to pretrain with, in place of the bundled model `general`.
    """
    if seeds < 1:
        raise InputError(f"--seeds must be at least 1, not {seeds}.")
    for table in study_tables(study(out, arms, seeds, episodes, tell, pretraining)):
        print_table(table)
    print(f"Tables and plot: {out / TRANSFER}.md, {out / TRANSFER}.png")


def retention(
    model: str,
    base: str,
    out: Path,
    captions: tuple[str, ...] = (),
    vqa: tuple[str, ...] = (),
    text: tuple[str, ...] = (),
) -> None:
    """Measure the share of its base's general abilities that a fine-tuned model keeps.

    Args:
        model: A bundled model, a folder or a Hugging Face id.
        base: The model that it started from.
        out: A new folder, or one that holds this measurement: the same command resumes.
        captions: Files or folders, as for `eval captions --data`.
        vqa: The same for `eval vqa`.
        text: The same for `eval text`.
    """
    data = {"captions": captions, "vqa": vqa, "text": text}
    print_table(retention_table(measure_retention(model, base, data, out)))


def views(
    picture: Path | None = None, osrt: str = "osrt", scenes: int = 200, seed: int = 0, json: bool = False
) -> None:
    """Score OSRT on views that it was not given, and draw its renderings and slots.

    Args:
        picture: A .png file to write; by default one in a new folder under ./runs.
        osrt: The bundled weights, or a folder from `palme train osrt`.
        scenes: Test scenes of each kind.
        seed: Each seed has scenes of its own.
        json: Print one JSON object.
    """
    results = novel_views.report(osrt, scenes, seed, picture, tell)
    if json:
        print(json_module.dumps(results))
    else:
        print_table(views_table(results))


def report(folders: list[Path], /) -> None:
    """Write Markdown, LaTeX, CSV and HTML reports into the first folder.

    Args:
        folders: What eval and train wrote, or folders above those.
    """
    for path in write_report(folders):
        print(path)


def bench(name: str | None = None, /, json: bool = False) -> None:
    """Time palme beside installed peers, or beside a stated limit.

    Args:
        name: commands, decoding, encoders, simulators, language-table, readers, training, evaluation or
            serving, and by default all of them. Or pretrained or lora, which download models, or
            utilisation, which needs an accelerator.
        json: Print one JSON object.
    """
    results = run_benchmarks(name)
    if json:
        print(json_module.dumps(results))
    else:
        print_table(benchmark_table(results))
