"""Commands that put a model to work."""

import contextlib
import json as json_module
import os
import sys
from pathlib import Path
from typing import Annotated, Any
lazy import asyncio

import tyro

from palme_encoders.errors import InputError
from palme_experiments.cli.shared import tell
lazy import palme
lazy from palme_experiments.asking import sentence_for
lazy from palme_experiments.demo import demo as show_demo
lazy from palme_experiments.episodes import run_episode, typed_goal
lazy from palme_experiments.video import check_video_path, write_video
lazy from palme_policies import Agent
lazy from palme_policies.answering import answer
lazy from palme_policies.loading import load_robot
lazy from palme_policies.serving.server import Door, listening
lazy from palme_policies.serving.service import Service


def demo(model: str = "small") -> None:
    """Episodes with the bundled model: steps as they happen, a video and a small table.

    Args:
        model: A bundled model, a folder or a Hugging Face id.
    """
    show_demo(model)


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
    if not text.strip():
        raise InputError("The question is empty.")
    loaded, images = palme.load(model), [path for paths in image for path in paths]
    sentence, shown_how = sentence_for(loaded, text, images, one_tile, shots)
    temperature = 0.7 * (samples > 1) if temperature is None else temperature
    reply = answer(loaded, sentence, max_tokens, temperature, seed, samples, reason or shown_how, shown_how)
    if reply.stop_reason != "end":
        tell(f"The answer was cut short (stop reason: {reply.stop_reason}).")
    vote = {"confidence": reply.confidence, "votes": reply.votes} if samples > 1 else {}
    thought = {} if reply.reasoning is None else {"reasoning": reply.reasoning}
    if json:
        print(json_module.dumps({"text": reply.text, "stop_reason": reply.stop_reason} | vote | thought))
        return
    for line in [*thought.values(), *[f"{reply.confidence:.0%} of {samples} samples agree."] * bool(vote)]:
        tell(line)
    print(reply.text)


def serve(
    env: str = "language-table",
    /,
    port: int = 8000,
    host: str = "127.0.0.1",
    api_key: str | None = None,
    model: str = "small",
    planner: str = "model",
    policy: str | None = None,
    retries: int | None = None,
    max_connections: int = 32,
) -> None:
    """Offer the agent over the openpi protocol, until interrupted.

    Args:
        env: As for run.
        port: 0 takes any free one.
        host: The address to listen on. Any but loopback needs an API key.
        api_key: What clients must send. Prefer the variable PALME_API_KEY, which other users cannot list.
        model: As for run.
        planner: As for run.
        policy: As for run.
        retries: As for run.
        max_connections: Further clients are turned away.
    """
    door = Door(host, port, api_key or os.environ.get("PALME_API_KEY"), max_connections)
    service = Service(env, model, planner, policy, retries)

    async def listen() -> None:
        async with listening(service, door) as url:
            print(f"Serving {env} at {url}", flush=True)
            await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(listen())
