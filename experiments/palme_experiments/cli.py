"""The `palme` command. Each subcommand imports what it needs, so that --help needs no JAX."""

import contextlib
import json as json_module
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from palme_encoders.errors import InputError
from palme_envs.errors import TaskError


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _share(host: int, hosts: int, out: Path | None) -> Any:
    from palme_experiments.evaluation.pool import Share

    if hosts > 1 and out is None:
        raise InputError("Several hosts need --out: one folder that all of them reach.")
    return Share(host, hosts)


def demo(model: str = "small") -> None:
    """Episodes with the bundled model: steps as they happen, a video and a small table.

    Args:
        model: A bundled model, a folder or a Hugging Face id.
    """
    from palme_experiments.demo import demo

    demo(model)


def run(
    env: str,
    /,
    task: str | None = None,
    goal: str | None = None,
    model: str = "small",
    planner: str = "model",
    policy: str | None = None,
    seed: int = 0,
    cubes: int | None = None,
    alike: bool = False,
    disturb: bool = False,
    retries: int | None = None,
    interactive: bool = False,
    video: Path | None = None,
    json: bool = False,
) -> None:
    """Run one closed-loop episode.

    Args:
        env: tamp, language-table, kitchen, push (its policy alone), or module:name of your own Robot.
        task: For tamp, p1 (grasp) or p2 (stack). For language-table, closest, sort, group or line.
            For kitchen, fetch, drawer or multi.
        goal: A goal in your own words, in place of a task.
        model: A bundled model, a folder or a Hugging Face id.
        planner: model, blind, oracle, saycan, random, noop, none (no planner) or module:name.
        policy: scripted, push, a folder or module:name; by default push for Language-Table.
        seed: Chooses the scene.
        cubes: For tamp, 3 to 8; by default 3 to 5.
        alike: For tamp, cubes share colours, so the model needs referrals.
        disturb: A person interferes in mid-episode. In the kitchen, one grip or drive in five fails too.
        retries: How often a skill is tried again if the model says it failed; by default 1 in the kitchen.
        interactive: Type goals, and between skills corrections.
        video: An .mp4 file to write.
        json: Print one JSON object.
    """
    from palme_experiments.episodes import run_episode, typed_goal
    from palme_experiments.video import check_video_path, write_video
    from palme_policies import Agent
    from palme_policies.loading import load_robot

    in_own_words = goal is not None or interactive
    if task is not None and in_own_words:
        raise InputError("Give --task, or your own goals with --goal or --interactive, not both.")
    if seed < 0:
        raise InputError(f"The seed must not be negative, and is {seed}.")
    if video:
        check_video_path(video)
    options: dict[str, Any] = {"task": "free" if in_own_words else task or load_robot(env).tasks[0]}
    options |= {name: True for name, given in (("disturb", disturb), ("alike", alike)) if given}
    options |= {} if cubes is None else {"cubes": cubes}
    with contextlib.redirect_stdout(sys.stderr if json else sys.stdout):
        agent = Agent.load(env, model, planner, policy, retries=retries)
        if interactive and not (goal := goal or typed_goal(True)):
            raise InputError("No goal was typed.")
        listen = typed_goal if interactive else lambda ended: ""
        episode = run_episode(
            agent, env, options, seed, goal or "", lambda line: print(line, flush=True), listen
        )
        success = None if in_own_words else episode.success  # nothing can check a goal in free words
        print(
            {True: "Success.", False: f"Failure: {episode.cause}.", None: f"Ended: {agent.ending}."}[success]
        )
        if video:
            write_video([episode], video)
            print(f"Video: {video}")
    if json:
        outcome = {"success": success, "ending": agent.ending, "refusal": agent.refusal, "steps": agent.steps}
        context = {
            "goal": episode.goal,
            "seed": seed,
            "actions": len(episode.actions),
            "video": video and str(video),
        }
        print(json_module.dumps(outcome | context | {"disturbances": list(episode.events.values())}))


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
        planner: model, blind, oracle, saycan, random, noop, none (no planner) or module:name.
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
    from palme_experiments.evaluation import evaluate as evaluation
    from palme_experiments.evaluation.job import Job
    from palme_experiments.folders import new_folder
    from palme_experiments.reporting.tables import failure_table, success_table
    from palme_experiments.reporting.terminal import print_table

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
    share = _share(host, hosts, out)
    with contextlib.redirect_stdout(sys.stderr):
        if baselines:
            out = out or new_folder("eval")
            results = evaluation.evaluate_with_baselines(job, out, workers, share)
        else:
            only, out = evaluation.evaluate(job, out, workers, share)
            results = [only]
    _tell(f"Records: {out}")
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
    from palme_experiments.evaluation.episode import read_episodes
    from palme_experiments.evaluation.replay import replay
    from palme_experiments.video import check_video_path, write_video

    episode = next((episode for episode in read_episodes(folder, row) if episode.seed == seed), None)
    if episode is None:
        raise InputError(f"{folder} has no episode with seed {seed} in a row named {row!r}.")
    if video:
        check_video_path(video)
        write_video([episode], video)
    else:
        list(replay(episode))
    print(f"Replayed {len(episode.actions)} actions exactly: {episode.cause or 'success'}.")


def collect(
    env: str,
    /,
    episodes: int,
    out: Path,
    task: str | None = None,
    planner: str = "oracle",
    model: str = "small",
    policy: str | None = None,
    seed: int = 0,
    disturb: bool = False,
    workers: int | None = None,
    hosts: int = 1,
    host: int = 0,
) -> None:
    """Write episodes in training scenes, with their subtasks, as a LeRobot 3.0 dataset.

    Args:
        env: tamp, language-table, kitchen, push, or module:name of your own Robot.
        episodes: How many. Failed ones are kept, and marked in next.success.
        out: A new folder, or one that holds this collection: the same command resumes.
        task: As for run; by default the environment's first.
        planner: As for run.
        model: For the planners that use one.
        policy: As for run; by default the scripted one for the oracle.
        seed: Each seed has scenes of its own.
        disturb: A person interferes.
        workers: Processes; by default one a core. The dataset does not depend on it.
        hosts: Machines that run this command with the same --out.
        host: Which of them this is, from 0.
    """
    from palme_experiments import collection
    from palme_experiments.evaluation.job import Job

    parts = {"planner": planner, "model": model, "policy": policy or "scripted" * (planner == "oracle")}
    scenes = {"suite": env, "only": (collection.row_of(env, task),), "episodes": episodes, "seed": seed}
    job = Job.read(parts | scenes | {"split": "train", "disturb": disturb, "blame": False}, "collect")
    with contextlib.redirect_stdout(sys.stderr):
        result = collection.collect(job, out, workers, _share(host, hosts, out))
    print(f"Dataset: {out} ({result.episodes} episodes, of which {result.successes} succeeded)")


def _model_recipe(name: str) -> Any:
    from palme_experiments.training.recipe import Recipe, read_recipe

    if not isinstance(recipe := read_recipe(name), Recipe):
        raise InputError(f"{name} trains no language model, and has no sources.")
    return recipe


def train(
    recipe: str,
    /,
    out: Path | None = None,
    steps: int | None = None,
    seed: int | None = None,
    dry_run: bool = False,
    hosts: int = 1,
    host: int = 0,
    coordinator: str | None = None,
) -> None:
    """Train a recipe. The same command resumes.

    Args:
        recipe: A TOML file, or a bundled recipe such as tamp-quick, small or smolvlm. A wrong name lists all.
        out: A new folder, or one that holds this run. --model, or for push --policy, accepts it afterwards.
        steps: Stop after this step. The learning rate still follows the recipe's schedule.
        seed: Replaces the recipe's.
        dry_run: Only read the data, lower a step, and print the parameters and the memory a device.
        hosts: Machines that run this command with the same --out.
        host: Which of them this is, from 0.
        coordinator: For several hosts, address:port of host 0.
    """
    if dry_run:
        from palme_experiments.training.rehearsal import describe
        from palme_experiments.training.rehearsal import dry_run as rehearse

        print(describe(rehearse(_model_recipe(recipe))))
        return
    if out is None:
        raise InputError("Give --out, the folder for the run.")
    if steps is not None and steps < 1:
        raise InputError(f"--steps must be at least 1, not {steps}.")
    if _share(host, hosts, out).hosts > 1:
        from palme.hosts import join

        join(coordinator or "", hosts, host)
    from palme_experiments.training.recipe import read_recipe
    from palme_experiments.training.run import run_recipe

    run_recipe(read_recipe(recipe, seed), out, steps)
    print(f"Model: {out}")


def examples(
    recipe: str, /, count: int = 2, step: int = 0, pictures: Path | None = None, json: bool = False
) -> None:
    """Show a recipe's examples as the model will see them. What follows » is learnt.

    Args:
        recipe: As for train.
        count: Of each source.
        step: Show the phase that runs after this step.
        pictures: A new folder for the images, as the encoders get them.
        json: Print one JSON object.
    """
    from palme_experiments.training import rehearsal

    if count < 1 or step < 0:
        raise InputError("--count must be at least 1, and --step not negative.")
    if pictures and any(pictures.glob("*")):
        raise InputError(f"{pictures} holds other files, and nothing is overwritten. Choose a new folder.")
    shown = rehearsal.examples(_model_recipe(recipe), count, step, pictures)
    print(
        json_module.dumps({"examples": [s._asdict() for s in shown]})
        if json
        else "\n\n".join(map(str, shown))
    )


def compare(out: Path, arms: tuple[str, ...] = (), episodes: int | None = None) -> None:
    """Train and evaluate every encoder at full data and at 1%, and write the table beside the paper's.

    Args:
        out: A new folder, or one that holds this comparison: the same command resumes.
        arms: Only these, such as state, osrt-1-percent or saycan.
        episodes: For each row; by default 500.
    """
    from palme_experiments import comparison
    from palme_experiments.reporting.comparison import comparison_tables
    from palme_experiments.reporting.terminal import print_table

    for table in comparison_tables(comparison.compare(out, arms, episodes, _tell)):
        print_table(table)
    print(f"Tables: {out / comparison.COMPARISON}.md")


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
    from palme_experiments import novel_views
    from palme_experiments.reporting.tables import views_table
    from palme_experiments.reporting.terminal import print_table

    results = novel_views.report(osrt, scenes, seed, picture, _tell)
    if json:
        print(json_module.dumps(results))
    else:
        print_table(views_table(results))


def ask(
    text: str,
    /,
    image: Annotated[list[list[Path]], tyro.conf.UseAppendAction],
    model: str = "small",
    max_tokens: int = 128,
    temperature: float | None = None,
    seed: int = 0,
    shots: Path | None = None,
    reason: bool = False,
    samples: int = 1,
    one_tile: bool = False,
    json: bool = False,
) -> None:
    """Ask a model a question about images.

    Args:
        text: The question. To place images yourself, write the whole prompt with one <img> for each.
        image: Image files.
        model: A bundled model, a folder or a Hugging Face id.
        max_tokens: The longest answer.
        temperature: 0 is greedy. By default 0, or 0.7 for several samples.
        seed: For sampling.
        shots: A JSON Lines or CSV file of solved examples, which the prompt begins with.
        reason: Let the model reason before it answers.
        samples: Draw this many answers and give the commonest, with their agreement as its confidence.
        one_tile: For a model that cuts a photograph into tiles: read it as one, which is many times faster.
        json: Print one JSON object.
    """
    import palme
    from palme_experiments.asking import sentence_for
    from palme_policies.answering import answer

    if not text.strip():
        raise InputError("The question is empty.")
    loaded, images = palme.load(model), [path for paths in image for path in paths]
    sentence, shown_how = sentence_for(loaded, text, images, one_tile, shots)
    temperature = 0.7 * (samples > 1) if temperature is None else temperature
    reply = answer(loaded, sentence, max_tokens, temperature, seed, samples, reason or shown_how, shown_how)
    if reply.stop_reason != "end":
        _tell(f"The answer was cut short (stop reason: {reply.stop_reason}).")
    vote = {"confidence": reply.confidence, "votes": reply.votes} if samples > 1 else {}
    thought = {} if reply.reasoning is None else {"reasoning": reply.reasoning}
    if json:
        print(json_module.dumps({"text": reply.text, "stop_reason": reply.stop_reason} | vote | thought))
        return
    for line in [*thought.values(), *[f"{reply.confidence:.0%} of {samples} samples agree."] * bool(vote)]:
        _tell(line)
    print(reply.text)


def report(folders: list[Path], /) -> None:
    """Write Markdown, LaTeX, CSV and HTML reports into the first folder.

    Args:
        folders: What eval and train wrote, or folders above those.
    """
    from palme_experiments.reporting.report import write_report

    for path in write_report(folders):
        print(path)


def bench(name: str | None = None, /, json: bool = False) -> None:
    """Time palme beside installed peers, or beside a stated limit.

    Args:
        name: training, evaluation, decoding or language-table, by default all four; or pretrained or lora.
        json: Print one JSON object.
    """
    from palme_experiments.benchmarks.run import run_benchmarks
    from palme_experiments.reporting.tables import benchmark_table
    from palme_experiments.reporting.terminal import print_table

    results = run_benchmarks(name)
    if json:
        print(json_module.dumps(results))
    else:
        print_table(benchmark_table(results))


_COMMANDS: dict[str, Any] = {
    "demo": demo,
    "run": run,
    "eval": evaluate,
    "replay": replay,
    "collect": collect,
    "train": train,
    "examples": examples,
    "compare": compare,
    "views": views,
    "ask": ask,
    "report": report,
    "bench": bench,
}


def _keep_compiled_code() -> None:
    """In variables, so that workers inherit them and the user's own settings win."""
    # With a size limit, JAX would read the whole folder for each new entry.
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(caches / "palme/compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def main(arguments: Sequence[str] | None = None) -> int:
    _keep_compiled_code()
    try:
        tyro.extras.subcommand_cli_from_dict(
            _COMMANDS,
            prog="palme",
            description="An open PaLM-E: run episodes, train mixtures and make planning-success tables.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (InputError, TaskError, OSError) as error:
        _tell(f"palme: {error}")
        return 2
    except KeyboardInterrupt:
        _tell("palme: interrupted. Training and evaluation resume with the same --out.")
        return 130
    return 0
