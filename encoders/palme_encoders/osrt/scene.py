"""The scene transformer: tokens from all views, each with a vote for its object's centre."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from palme_encoders.layers import Dense, LayerNorm, waves
from palme_encoders.osrt.rays import WINDOW, Samples
from palme_encoders.transformer import Block

_RAY_WAVES = np.array([1.0, 2.0, 4.0])
_HEIGHT_WAVES = np.array([1.0, 2.0, 4.0, 6.0, 8.0])
_HEAD_REACH = np.array([0.6, 1.5], np.float32)  # object sizes over which each head's attention fades
_DEPTH_STEP = 0.3  # object sizes
_MATCH_HIDDEN = 8


class Tokens(NamedTuple):
    features: Float[Array, "n tokens width"]
    votes: Float[Array, "n tokens 3"]  # in object sizes


def squared_distances(a: Array, b: Array) -> Array:
    x, y, z = ((a[..., :, None, axis] - b[..., None, :, axis]) ** 2 for axis in range(3))
    return x + y + z


class _DepthSweep(nnx.Module):
    """Each token attends along its ray, to what the other views show at each depth."""

    def __init__(self, centre: tuple[float, ...], radius: float, step: float, rngs: nnx.Rngs) -> None:
        self.centre, self.radius, self.step = centre, radius, step
        self.match = nnx.Param(jax.random.normal(rngs.params(), (3, _MATCH_HIDDEN)))
        self.weights = nnx.Param(jnp.zeros(_MATCH_HIDDEN))

    def __call__(self, samples: Samples) -> Float[Array, "views tokens 3"]:
        views, height, width, _ = samples.images.shape
        origins, directions = samples.rays
        middle = ((np.array(self.centre) - origins) * directions).sum(-1, keepdims=True)
        depths = middle + np.arange(-self.radius, self.radius, self.step, dtype=np.float32)
        own = samples.windows.reshape(views, -1, WINDOW**2, 3)[:, :, WINDOW**2 // 2, None] / 255
        scores = jnp.zeros(depths.shape)
        for shift in range(1, views):
            other = (np.arange(views) + shift) % views
            cameras = samples.cameras[other]
            start = origins @ cameras[..., :3].mT + cameras[:, None, :, 3]
            along = directions @ cameras[..., :3].mT
            x, y, z = (start[..., axis, None] + depths * along[..., axis, None] for axis in range(3))
            rows, columns = (y / z).astype(int).clip(0, height - 1), (x / z).astype(int).clip(0, width - 1)
            seen = samples.images[other[:, None, None], rows, columns] / 255
            plain = samples.backgrounds[other, None, None] / 255
            unlike = jnp.abs(seen - own).mean(-1)
            filled = jnp.tanh(20 * jnp.abs(seen - plain).mean(-1))
            scores += 8 * (filled - 2 * unlike)
            for (a, b, c), weight in zip(self.match[...].T, self.weights[...], strict=True):
                scores += 8 * weight * jax.nn.relu(4 * a * unlike + b * filled + c)
        return origins + directions * (jax.nn.softmax(scores) * depths).sum(-1, keepdims=True)


class SceneTransformer(nnx.Module):
    def __init__(
        self, width: int, layers: int, centre: tuple[float, ...], radius: float, size: float, rngs: nnx.Rngs
    ) -> None:
        self.size, heads = size, len(_HEAD_REACH)
        self.sweep = _DepthSweep(centre, radius, _DEPTH_STEP * size, rngs)
        self.window, self.colour = Dense(2 * WINDOW**2, 2 * width, rngs), Dense(3, 2 * width, rngs)
        self.ray, self.stem = Dense(6 * len(_RAY_WAVES), 2 * width, rngs), Dense(2 * width, width, rngs)
        self.neighbours = Dense(3 * heads + 2 * len(_HEIGHT_WAVES), width, rngs)
        self.blocks = nnx.List([Block(width, heads, width // heads, rngs) for _ in range(layers)])
        self.norm, self.vote = LayerNorm(width), Dense(width, 3, rngs)

    def __call__(self, samples: Samples) -> Tokens:
        n = len(samples.images)
        points = jax.vmap(self.sweep)(samples).reshape(n, -1, 3) / self.size
        windows = samples.windows.reshape(*samples.windows.shape[:3], WINDOW**2, 3) / 255
        own = windows[..., WINDOW**2 // 2, :]
        # Likeness to the token's own pixel and to the background, so that shapes look the same in any colour.
        contrasts = [
            jnp.tanh(gain * jnp.abs(windows - colour[..., None, :]).mean(-1))
            for gain, colour in ((6, own), (20, samples.backgrounds[:, :, None] / 255))
        ]
        x = self.window(2 * jnp.concatenate(contrasts, -1) - 1) + self.colour(4 * own - 2)
        x += 0.5 * self.ray(waves(samples.rays.directions, _RAY_WAVES))
        x = self.stem(jax.nn.gelu(x)).reshape(n, points.shape[1], -1)

        fixed = jax.lax.stop_gradient(points)
        bias = -squared_distances(fixed, fixed)[:, :, None] / (2 * _HEAD_REACH[:, None] ** 2)
        bias = bias.reshape(n, -1, x.shape[1])
        nearby = (jax.nn.softmax(bias) @ fixed).reshape(n, x.shape[1], -1, 3) - fixed[:, :, None]
        # The height tells where one object ends and the next begins in a pile of one colour.
        heights = waves(fixed[..., 2:], _HEIGHT_WAVES)
        x += self.neighbours(jnp.concatenate([2 * nearby.reshape(n, x.shape[1], -1), heights], -1))
        for block in self.blocks:
            x += block(x, bias=bias)[0]
        x = self.norm(x)
        return Tokens(x, points + 0.08 * self.vote(x))
