"""The reader's lesson: commands in words, and the aims that they mean."""

from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from palme import Tokenizer
from palme.loss import Sums
from palme_envs.language_table import board, goals, practice, wordings
from palme_envs.language_table.aims import Aim, aim_of
from palme_envs.language_table.grammar import print_command
from palme_envs.language_table.problems import names_unseen_pair
from palme_envs.tamp.requests import made_up_word
from palme_policies.interfaces import canonical
from palme_policies.push.reader import NUMBER_SCALES, USUAL_TOKENS, Reader, Reading, read_tokens

_HIDDEN = 0.05  # the share of blocks that are on the board but out of sight
_TASKS = (*goals.COMMANDS, goals.ALONG, goals.BESIDE, goals.SEPARATE, goals.SEPARATE)


class Commands(NamedTuple):
    tokens: Any
    present: Any
    centres: Any
    meant: Reading


def draw_commands(random: Random) -> Iterator[tuple[str, np.ndarray, Aim]]:
    """Text, layout and aim, without end."""
    while True:
        layout = practice.any_layout(random)
        for _ in range(4):
            command = practice.draw_command(layout, random, random.choice(_TASKS))
            if names_unseen_pair([command.block, *command.references(layout)]):
                continue
            template, chance = wordings.draw_template(command.task, random), random.random()
            if chance < 0.2:
                template = wordings.politely(template, random)
            elif chance < 0.25:
                template = template.replace("<push>", made_up_word(random))
            text = (
                print_command(command) if chance > 0.85 else wordings.fill(template, command, layout, random)
            )
            yield text, layout, aim_of(command, layout)


def train_tokenizer(size: int) -> Tokenizer:
    """Every word that is not made up is one piece."""
    commands = draw_commands(Random("tokenizer"))
    texts = [" " + canonical(next(commands)[0]) for _ in range(20_000)]
    words, counts = np.unique(" ".join(texts).replace(",", "").split(), return_counts=True)
    return Tokenizer.train(texts, size, [f" {word}" for word in words[counts >= 20]])


def batch(tokenizer: Tokenizer, rows: int, seed: str) -> Commands:
    random, examples = Random(seed), list[tuple]()
    commands = draw_commands(random)
    while len(examples) < rows:
        text, layout, aim = next(commands)
        if len(tokens := read_tokens(text, tokenizer)) == USUAL_TOKENS:
            present = np.array([there > 0 and random.random() > _HIDDEN for there in layout[:, 0]])
            numbers = np.array([*aim.offset, aim.outward, aim.tolerance]) / NUMBER_SCALES
            meant = aim.block, aim.references, (aim.from_start, aim.sliding), numbers
            examples.append((tokens, present, board.centres(layout), *meant))
    tokens, present, centres, *targets = map(np.array, zip(*examples, strict=True))
    return Commands(tokens, present, centres, Reading._make(targets))


def loss(reader: Reader, commands: Commands, key: Array) -> Sums:
    read, meant = reader(commands.tokens, commands.present, commands.centres), commands.meant
    flags, wanted = (jnp.concatenate([part.references, part.switches], 1) for part in (read, meant))
    errors = jnp.abs(read.numbers - meant.numbers)
    losses = optax.softmax_cross_entropy_with_integer_labels(read.block, meant.block)
    losses += optax.sigmoid_binary_cross_entropy(flags, wanted).sum(1) + errors.sum(1)
    right = (read.block.argmax(1) == meant.block) & ((flags > 0) == wanted).all(1) & (errors.max(1) < 0.05)
    rows = jnp.asarray(len(losses))
    return {"loss": (losses.sum(), rows), "right": (right.sum(), rows)}
