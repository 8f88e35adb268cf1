"""Goals in words.

A split is "train", "paper" (one plain wording of each goal) or "loose" (to be padded with filler), all
from wordings.toml; or "validation" or "test", from wordings_held_out.toml. FREE holds whole sentences.
"""

import functools
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from random import Random
from typing import Any

from palme_envs.tamp.logic import REFERRALS, TABLE, Goal
from palme_envs.tamp.scene import COLOURS
from palme_envs.templates import choose

_SLOT = re.compile(r"<(\w+)>")
_VERB_SLOT = re.compile(r"<(grasp|put|grasping|putting|grasped|placed)>")
_ENDINGS = {"grasping": "ing", "putting": "ing", "grasped": "ed", "placed": "ed"}


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(name).read_text("utf-8"))


TRAINING, HELD_OUT = _read("wordings.toml"), _read("wordings_held_out.toml")
FREE = [(kind, text) for kind, texts in _read("wordings_free.toml").items() for text in texts]


@functools.cache
def word_list(name: str, split: str = "train") -> list[str]:
    """Refused `verbs`, absent `things`, unknown `colours` or, in training, `filler`."""
    if split not in HELD_OUT:
        return [word.replace("_", " ") for word in TRAINING["words"][name].split() if word not in COLOURS]
    return HELD_OUT[split][name]


def kind_of(goal: Goal) -> str:
    return {None: "grasp", TABLE: "unstack"}.get(goal.onto, "stack")


def draw_template(kind: str, random: Random, split: str = "train") -> str:
    """A sentence with its choices made and its slots still open."""
    if split in HELD_OUT:
        template = random.choice(HELD_OUT[split][kind])
    elif split == "paper":
        template = TRAINING[kind]["paper"]
    elif split == "loose":
        template = random.choice(TRAINING[kind]["loose"])
    elif random.random() < 0.6:
        template = random.choice(TRAINING["frames"]).replace(
            "<do>", random.choice(TRAINING[kind]["commands"])
        )
    else:
        template = random.choice(TRAINING[kind]["sentences"])
    return choose(template, random)


def with_refused_verb(kind: str, verb: str, random: Random, split: str = "train") -> str:
    """A template of a possible goal, in which one verb has become `verb`."""
    while not (slots := list(_VERB_SLOT.finditer(template := draw_template(kind, random, split)))):
        pass
    slot = random.choice(slots)
    ending = _ENDINGS.get(slot[1])
    return (
        template[: slot.start()]
        + (verb.removesuffix("e") + ending if ending else verb)
        + template[slot.end() :]
    )


def noun_phrase(colour: str, random: Random, split: str = "train") -> str:
    if colour in REFERRALS:
        return colour
    if split == "paper":
        return f"the {colour} object"
    article, noun = random.choice(TRAINING["slots"]["article"]), random.choice(TRAINING["slots"]["noun"])
    forms = (f"{article} {colour} {noun}", f"{colour} {noun}", colour, f"the {noun} that is {colour}")
    return random.choices(forms, cum_weights=(86, 92, 98, 100))[0]


def noun_phrases(goal: Goal, random: Random, split: str = "train") -> dict[str, str]:
    return {
        "cube": noun_phrase(goal.cube, random, split),
        "base": noun_phrase(goal.onto or TABLE, random, split),
    }


def fill(template: str, given: Mapping[str, str], random: Random) -> str:
    return _SLOT.sub(lambda slot: given.get(slot[1]) or random.choice(TRAINING["slots"][slot[1]]), template)


def word_goal(goal: Goal, random: Random, split: str = "train") -> str:
    return fill(draw_template(kind_of(goal), random, split), noun_phrases(goal, random, split), random)
