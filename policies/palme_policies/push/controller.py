"""Moves the pusher so that a block reaches a point, in the frame whose x runs from one to the other."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from pydantic import PositiveInt

from palme_encoders.layers import Dense, LayerNorm
from palme_encoders.settings import Settings
from palme_envs.language_table.board import MIDDLE, WORKSPACE
from palme_envs.language_table.steering import NOWHERE, Situation

BEARINGS = np.exp(2j * np.pi * np.arange(32) / 32).astype(np.complex64)
STEP_SCALE = 0.03  # metres
_RANGES = np.array([0.015, 0.035, 0.045, 0.06, 0.09, 0.16], np.float32)
_VECTOR_FEATURES = 4 + len(_RANGES)


class ControllerConfig(Settings):
    obstacle_width: PositiveInt = 64
    width: PositiveInt = 192
    layers: PositiveInt = 4


class Choices(NamedTuple):
    """Scores are logits. Bearings count from `frame`."""

    frame: Array  # [n] complex
    bearing: Float[Array, "n bearings"]  # of the pusher's move; a mean would split the ways round an obstacle
    step: Float[Array, "n bearings"]  # its length, for each bearing
    heading: Float[Array, "n bearings"]  # of the block: it only guides training
    arrived: Float[Array, " n"]


def _unit(vectors: Array) -> Array:
    return jnp.where(vectors == 0, 1, vectors / jnp.maximum(jnp.abs(vectors), 1e-9))


def _vector_features(vectors: Array) -> Array:
    size, direction = jnp.abs(vectors), _unit(vectors)
    squashed = direction * jnp.tanh(size / 0.12) * 2.5
    parts = jnp.stack([direction.real, direction.imag, squashed.real, squashed.imag], -1)
    return jnp.concatenate([parts, jnp.tanh(3 * (1 - size[..., None] / _RANGES))], -1)


def _wall_features(points: Array | np.ndarray, frame: Array) -> Array:
    """Towards the nearer wall along each axis, longer the nearer it is."""
    off_centre, (half_x, half_y) = points - complex(*MIDDLE), (WORKSPACE[1] - MIDDLE).tolist()
    walls = [
        axis
        * jnp.sign(along)
        * frame.conj()
        * 2
        * jnp.exp(-jnp.maximum(half - jnp.abs(along), -0.01) / reach)
        for axis, along, half in ((1, off_centre.real, half_x), (1j, off_centre.imag, half_y))
        for reach in (0.03, 0.12)
    ]
    return jnp.stack([part for wall in walls for part in (wall.real, wall.imag, jnp.abs(wall))], -1)


class Controller(nnx.Module):
    def __init__(self, config: ControllerConfig, rngs: nnx.Rngs) -> None:
        own, narrow, width = 2 * _VECTOR_FEATURES + 24 + 4, config.obstacle_width, config.width
        self.obstacle, self.obstacle_context = (
            Dense(3 * _VECTOR_FEATURES, narrow, rngs),
            Dense(own, narrow, rngs),
        )
        self.obstacle_output = Dense(narrow, 2 * narrow, rngs)
        self.input = Dense(own + 2 * narrow, width, rngs)
        self.norms = nnx.List([LayerNorm(width) for _ in range(config.layers + 1)])
        self.layers = nnx.List([Dense(width, width, rngs) for _ in range(2 * config.layers)])
        self.output = Dense(width, 3 * len(BEARINGS) + 1, rngs)

    def choices(self, now: Situation) -> Choices:
        frame = _unit(now.target - now.block)
        remaining = jnp.abs(now.target - now.block) - now.tolerance
        own = jnp.concatenate(
            [
                *(_vector_features((point - now.block) * frame.conj()) for point in (now.pusher, now.target)),
                *(_wall_features(point, frame) for point in (now.pusher, now.block)),
                jnp.stack(
                    [*(jnp.tanh(remaining / reach) for reach in (0.005, 0.03, 0.1)), 2 * now.sliding], -1
                ),
            ],
            -1,
        )
        offsets = (
            (now.others - point[:, None]) * frame.conj()[:, None]
            for point in (now.pusher, now.block, now.target)
        )
        obstacles = self.obstacle(jnp.concatenate([_vector_features(offset) for offset in offsets], -1))
        obstacles = self.obstacle_output(jax.nn.relu(obstacles + self.obstacle_context(own)[:, None]))
        obstacles = (jax.nn.relu(obstacles) * (now.others.real < NOWHERE / 2)[..., None]).sum(1)
        x = self.input(jnp.concatenate([own, 0.5 * obstacles], -1))
        for norm, first, second in zip(self.norms, self.layers[::2], self.layers[1::2], strict=False):
            x += second(jax.nn.relu(first(norm(x))))
        outputs = self.output(self.norms[-1](x))
        bearing, step, heading = jnp.split(outputs[:, 1:], 3, 1)
        return Choices(frame, 2 * bearing, 1 + 0.3 * step, 2 * heading, 2 * outputs[:, 0])

    def __call__(self, now: Situation) -> Float[Array, "n 3"]:
        """The move's x and y, and a score that is above 0 once the block has arrived."""
        choices = self.choices(now)
        best = jnp.asarray(BEARINGS)[choices.bearing.argmax(1), None]
        weights = jax.nn.softmax(jnp.where(jnp.abs(BEARINGS - best) < 0.45, choices.bearing, -jnp.inf))
        move = (
            _unit((weights * BEARINGS).sum(1)) * (weights * choices.step).sum(1) * STEP_SCALE * choices.frame
        )
        return jnp.stack([move.real, move.imag, choices.arrived], -1)
