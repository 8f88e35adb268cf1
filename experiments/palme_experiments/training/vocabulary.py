"""The tokenizer of the models trained here. Its text covers all three robots and no held-out wording."""

import functools
import itertools
import re
from collections import Counter
from importlib import resources
from random import Random

from palme import Tokenizer
from palme_envs.seeds import scene_seeds
from palme_envs.tamp import wordings
from palme_envs.tamp.practice import draw_moment
from palme_envs.tamp.problems import DEFAULT_CUBES
from palme_envs.tamp.questions import QUESTIONS
from palme_experiments.training.tamp_source import TampSourceConfig, draw_exchanges
from palme_policies.prompts import ANSWER, Form

# Fixed runs of words are single pieces. That halves a plan's tokens, for training and decoding alike.
_PHRASES = (
    " Q:", ANSWER, " So far:", " What do you see", " what do you see", " Where is", " where is",
    " First grasp the", " First place it on the", " and place it on the", ", then grasp the",
    " I cannot: there is no", " I cannot: I have no skill for that",
    " Is it possible to first grasp the", " is it possible to first grasp the",
    ", then place it on the", ", and then grasp the", " left, right, or center", " of the table",
)  # fmt: skip
_WORD = re.compile(r" [A-Za-z][a-z']*\b")
_COMMON_CAPITALISED = 8


def other_robots_text() -> list[str]:
    """Language-Table's and the kitchen's words."""
    return resources.files(__package__).joinpath("vocabulary.txt").read_text("utf-8").splitlines()


def _sample(tasks: dict[str, float], scenes: int) -> list[str]:
    config = TampSourceConfig(type="tamp", tasks=tasks, plain=0.0)
    return [
        "".join(Form().pair(exchange))  # type: ignore[arg-type]
        for seed in scene_seeds("train", scenes)
        for exchange in itertools.islice(
            draw_exchanges(draw_moment(seed, DEFAULT_CUBES), config, Random(seed)), 5
        )
    ]


@functools.lru_cache(maxsize=4)
def train_tokenizer(size: int, phrases: tuple[str, ...] = ()) -> Tokenizer:
    """Known words are whole pieces. Refused verbs are not, so they split just as a verb never seen does."""
    possible = _sample({"p1": 3.0, "p2": 3.0, "unstack": 0.5} | dict.fromkeys(QUESTIONS, 0.3), 2000)
    listed = [*wordings.word_list("filler"), *wordings.TRAINING["slots"]["beside"], "don't do not never such"]
    listed = [*listed, *(text.lower() for text in listed), *other_robots_text()]
    counts = Counter(_WORD.findall("".join(possible)))
    words = {word for word, count in counts.items() if word.islower() or count >= _COMMON_CAPITALISED}
    words |= {"Given", *_WORD.findall(" " + " ".join(listed))}
    texts = possible + listed + _sample({"absent-object": 1.0, "unknown-skill": 3.0}, 600)
    return Tokenizer.train(texts, size, list(dict.fromkeys([*_PHRASES, *phrases, *sorted(words)])))
