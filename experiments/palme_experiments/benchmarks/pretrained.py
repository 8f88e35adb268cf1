"""Plans and free text from published weights, beside transformers with the same weights and inputs."""

import functools
import importlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from PIL import Image

import palme
from palme.constraints import token_automaton
from palme_envs.tamp.grammar import GRAMMAR
from palme_experiments.benchmarks import peers
from palme_experiments.benchmarks.measure import Row, row, seconds
from palme_experiments.benchmarks.parity import LANGUAGE_MODEL, PAIR, copy_weights, peer_inputs
from palme_policies.interfaces import canonical
from palme_policies.model_planner import ModelPlanner

_PROMPT, _NEW, _REPEATS = 64, 32, 5
_SOLVED = (
    "The blue object is on the red object. How to grasp the red object? First grasp the blue object and "
    "place it on the table, then grasp the red object.\n"
)
_TOPICS = "rivers bread chess glass bees clocks maps salt wool bridges tea comets ink moss sails coins"
_STARTS = {
    "palme": f"import palme; palme.load({LANGUAGE_MODEL!r}).generate(['Once upon a time'], {_NEW})",
    "transformers": (
        f"import transformers as t; name = {LANGUAGE_MODEL!r}; "
        "t.AutoModelForCausalLM.from_pretrained(name).generate("
        f"**t.AutoTokenizer.from_pretrained(name)('Once upon a time', return_tensors='pt'), "
        f"max_new_tokens={_NEW})"
    ),
}
Work = Callable[[], Sequence[Sequence[int]]]  # gives each row's new tokens


def _ending_in(model: palme.Model, text: str) -> str:
    return model.tokenizer.decode(model.tokenizer.encode("Read this with care. " * 20 + text)[-_PROMPT:])


def _peer_generate(peer: Any, inputs: Any, model: palme.Model, planning: bool) -> list[list[int]]:
    known, end = inputs["input_ids"].shape[1], model.tokenizer.end
    start = _grammar(model)

    def allowed(_: int, tokens: Any) -> list[int]:
        return list(functools.reduce(dict.__getitem__, tokens[known:].tolist(), start)) or [end]

    options = (
        {"prefix_allowed_tokens_fn": allowed, "max_new_tokens": 128} if planning else {"max_new_tokens": _NEW}
    )
    whole = peer.generate(**inputs, do_sample=False, **options)
    return [tokens[: [*tokens, end].index(end)] for tokens in whole[:, known:].tolist()]


@functools.cache
def _grammar(model: palme.Model) -> Any:
    return token_automaton(GRAMMAR.automaton, model.tokenizer.encode)[0]


def _beside(name: str, ours: Work, kind: str, model: palme.Model, theirs: Callable[[Any], Any]) -> Row:
    """In tokens, since rounding can give the two sides replies of different lengths."""
    transformers, works = importlib.import_module("transformers"), {"palme": ours}
    for dtype in ("bfloat16", "float32"):
        peer = getattr(transformers, kind).from_pretrained(model.config.bases[0].name, dtype=dtype)
        copy_weights(model, peer)
        works[f"transformers ({dtype})"] = functools.partial(theirs, peer)
    tokens = {side: sum(map(len, work())) for side, work in works.items()}
    times: dict[str, list[float]] = {side: [] for side in works}
    for _ in range(_REPEATS):  # in turns, so that a machine whose speed drifts treats all sides alike
        for side, work in works.items():
            times[side].append(seconds(work, 1, warm_up=0))
        rates = {side: tokens[side] / statistics.median(times[side]) for side in works}
        best = max(rate for side, rate in rates.items() if side != "palme")
        # A dtype that the CPU lacks can take minutes a call.
        works = {side: work for side, work in works.items() if side == "palme" or rates[side] > best / 2}
    rate = rates.pop("palme")
    beside = max(rates, key=rates.__getitem__)
    return row(f"{name} ({tokens['palme']} tokens out)", rate, "tokens/s", beside, rates[beside])


def _language_model() -> list[Row]:
    model = palme.load(LANGUAGE_MODEL)
    tokenizer = importlib.import_module("transformers").AutoTokenizer.from_pretrained(LANGUAGE_MODEL)

    def beside(name: str, prompts: list[str], grammar: Any = None) -> Row:
        return _beside(
            name,
            lambda: [
                r.tokens for r in model.generate_batch(prompts, 128 if grammar else _NEW, grammar=grammar)
            ],
            "AutoModelForCausalLM",
            model,
            lambda peer: _peer_generate(peer, tokenizer(prompts, return_tensors="pt"), model, bool(grammar)),
        )

    plan = _ending_in(
        model, _SOLVED + "The pink object is on the green object. How to grasp the green object?"
    )
    essays = [_ending_in(model, f"\n\nA short history of {topic}\n\nLong ago,") for topic in _TOPICS.split()]
    return [
        beside(f"SmolLM2: a plan from {_PROMPT} tokens", [plan], GRAMMAR.automaton),
        beside(f"SmolLM2: free text from {_PROMPT} tokens, batch 1", essays[:1]),
        beside(f"SmolLM2: free text from {_PROMPT} tokens, batch 16", essays),
    ]


def _whole_step() -> Row:
    model = palme.load("smolvlm")
    processor = importlib.import_module("transformers").AutoProcessor.from_pretrained(PAIR)
    with gymnasium.make("palme/Tamp-v0", task="p2") as environment:
        observation, _ = environment.reset(seed=0)
    frame, planner = Image.fromarray(observation["rgb"]), ModelPlanner(model, GRAMMAR)
    goal = canonical(observation["instruction"])
    return _beside(
        "smolvlm: a plan from a frame",
        lambda: [model.tokenizer.encode(" " + GRAMMAR.print(planner.plan(goal, {"rgb": frame}, ())))],
        "AutoModelForImageTextToText",
        model,
        lambda peer: _peer_generate(peer, peer_inputs(processor, [frame], goal, True), model, True),
    )


def _cold_start(script: str) -> tuple[float, float]:
    """A new process's seconds and peak megabytes. The first run fills the caches on disk."""
    peak = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    for _ in range(2):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", script + peak], capture_output=True, check=True)
    return time.perf_counter() - start, int(done.stdout) / 1000


def measure() -> list[Row]:
    peers.require("torch", "transformers")
    ours, theirs = map(_cold_start, _STARTS.values())
    return [
        *_language_model(),
        _whole_step(),
        row("SmolLM2: a new process's first reply (less is better)", ours[0], "s", "transformers", theirs[0]),
        row("SmolLM2: its peak memory (less is better)", ours[1], "MB", "transformers", theirs[1]),
    ]
