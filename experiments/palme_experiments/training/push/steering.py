"""The controller's lesson: situations from all along a push, and what the scripted expert does in them."""

import functools
from random import Random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from palme.loss import Sums
from palme_envs.language_table import board, oracle, practice
from palme_envs.language_table.aims import TO_CONTACT, aim_of
from palme_envs.language_table.goals import Goal
from palme_envs.language_table.steering import Situation, Steering, steer, unit, within_reach
from palme_policies.push.controller import BEARINGS, STEP_SCALE, Controller

_SHARPNESS = 60  # of the von Mises label around the expert's bearing


class Demonstrations(NamedTuple):
    situations: Situation
    expert: Steering


def _draw_push(random: Random) -> Situation:
    task = random.choice(("sort", "group", "line", "command", "command"))
    layout = practice.LESSONS[task](random)[0]
    long_goal = Goal(task, where=random.choice(list(board.SIDES)))
    commands = (
        [practice.draw_command(layout, random)]
        if task == "command"
        else oracle.commands_for(long_goal, layout)
    )
    if not commands:
        return _draw_push(random)
    aim, centres = aim_of(random.choice(commands), layout), board.centres(layout)
    return Situation.of(aim, centres, layout[:, 0] > 0, centres[aim.block], board.MIDDLE)


@functools.cache
def _pushes(count: int) -> Situation:
    """As each begins."""
    random = Random("pushes")
    return Situation._make(map(np.concatenate, zip(*(_draw_push(random) for _ in range(count)), strict=True)))


def _clear_of(obstacles: np.ndarray, points: np.ndarray, gap: np.ndarray) -> np.ndarray:
    for _ in range(2):
        nearest = obstacles[np.arange(len(points)), np.abs(obstacles - points[:, None]).argmin(1)]
        points = nearest + unit(points - nearest) * np.maximum(np.abs(points - nearest), gap)
    return points


def batch(rows: int, seed: str, pushes: int) -> Demonstrations:
    random = np.random.default_rng(Random(seed).getrandbits(64))
    chosen = random.integers(pushes, size=rows)
    begun = Situation._make(part[chosen] for part in _pushes(pushes))

    def scatter(size: np.ndarray | float) -> np.ndarray:
        return size * (random.normal(size=rows) + 1j * random.normal(size=rows))

    def either(*options: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
        return np.choose(random.choice(len(shares), rows, p=shares), options)

    way = begun.block - begun.target
    nearly = unit(way) * (begun.tolerance + random.exponential(0.02, rows) - 0.005) + scatter(0.008)
    anywhere = way * random.uniform(size=rows) + scatter(0.025)
    block = within_reach(begun.target + either(way, anywhere, nearly, shares=(0.3, 0.45, 0.25)), 0.005)
    block = _clear_of(begun.others, block, random.uniform(0.032, 0.052, rows))
    target = np.where(begun.sliding > 0.5, begun.target.real + 1j * block.imag, begun.target)
    target += scatter(0.002 * (begun.tolerance < TO_CONTACT) * (1 - begun.sliding))

    turn = either(
        random.normal(0, 0.4, rows),
        random.normal(0, 1, rows),
        random.uniform(-np.pi, np.pi, rows),
        shares=(0.4, 0.3, 0.3),
    )
    radius = either(
        *(random.uniform(0.02, far, rows) for far in (0.045, 0.07, 0.15, 0.5)), shares=(0.3, 0.35, 0.2, 0.15)
    )
    pusher = block + unit(block - target) * np.exp(1j * turn) * radius
    pusher = within_reach(_clear_of(begun.others, within_reach(pusher), random.uniform(0.025, 0.04, rows)))
    points = (part.astype(np.complex64) for part in (pusher, block, target))
    situations = Situation._make([*points, *begun[3:]])
    return Demonstrations(situations, steer(situations))


def loss(controller: Controller, shown: Demonstrations, key: Array) -> Sums:
    choices, expert = controller.choices(shown.situations), shown.expert

    def label(vectors: np.ndarray) -> Array:
        return jax.nn.softmax(
            _SHARPNESS * jnp.cos(jnp.angle((vectors * choices.frame.conj())[:, None] * BEARINGS.conj()))
        )

    bearing = label(expert.move)
    losses = optax.softmax_cross_entropy(choices.bearing, bearing)
    losses += 0.5 * optax.softmax_cross_entropy(choices.heading, label(expert.heading))
    losses += 2 * (bearing * jnp.abs(choices.step - jnp.abs(expert.move)[:, None] / STEP_SCALE)).sum(1)
    losses += optax.sigmoid_binary_cross_entropy(choices.arrived, expert.arrived)
    close = jnp.abs(BEARINGS[None] - jnp.asarray(BEARINGS)[bearing.argmax(1), None]) < 0.3
    right = jnp.take_along_axis(close, choices.bearing.argmax(1)[:, None], 1)
    rows = jnp.asarray(len(losses))
    return {"loss": (losses.sum(), rows), "right": (right.sum(), rows)}
