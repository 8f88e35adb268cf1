"""The network's compiled passes over a cache of keys and values.

Blocks are compiled once and called in turn, so a deep model starts as fast as a shallow one.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from palme.decoder import Decoder, DecoderConfig
from palme.memory import keep_freed_memory
from palme.network import Network
from palme_encoders.attention import Geometry
from palme_encoders.compiled import compiled
from palme_encoders.transformer import Block, KeysValues

_CHUNK = 512  # tokens of a prompt at a time, so that attention's memory is not quadratic in it


class Cache(NamedTuple):
    """A token's slot is its position. So each row fills at its own pace, and a shorter length forgets."""

    layers: list[KeysValues]
    lengths: Int[np.ndarray, " rows"]

    @property
    def slots(self) -> int:
        return self.layers[0].values.shape[1]


class Passes:
    def __init__(self, network: Network) -> None:
        keep_freed_memory()
        decoder = network.decoder
        self.config = decoder.config
        self.embed, self.words = compiled(network, Network.embed), compiled(decoder, Decoder.words)
        self.logits, self.next_tokens = compiled(decoder, Decoder.logits), compiled(decoder, _next_tokens)
        self.given_tokens = compiled(decoder, _given_tokens)
        self._blocks = [compiled(block, _block, consumes=True) for block in decoder.blocks]
        # XLA has no fast product of one bf16 row on CPUs.
        self.fewest_tokens = 1 if decoder.compute_dtype == "float32" else 2

    def empty_cache(self, rows: int, slots: int, start: Cache | None = None) -> Cache:
        """Every row begins with `start`, a cache of one row."""
        layers = _allocate(self.config, rows, slots, start and start.layers)
        return Cache(layers, np.full(rows, start.lengths[0] if start else 0, np.int32))

    def extend(
        self, cache: Cache, x: Float[Array, "rows tokens width"], valid: Bool[Any, "rows tokens"]
    ) -> tuple[Float[Array, "rows tokens width"], Cache]:
        """Appends the valid tokens. The cache that was given cannot be used again."""
        valid, outputs = np.asarray(valid), []
        for first in range(0, x.shape[1], _CHUNK):
            part = x if x.shape[1] <= _CHUNK else x[:, first : first + _CHUNK]
            used, layers = valid[:, first : first + _CHUNK], []
            geometry, slots = _place(self.config, cache.slots, cache.lengths, used)
            for block, layer in zip(self._blocks, cache.layers, strict=True):
                layer, part = block(layer, part, geometry, slots)
                layers.append(layer)
            cache = Cache(layers, cache.lengths + used.sum(-1, dtype=np.int32))
            outputs.append(part)
        return jnp.concatenate(outputs, 1) if outputs[1:] else outputs[0], cache


def last_places(valid: Any, counts: Any, size: int) -> Int[np.ndarray, "rows size"]:
    """Where each row's last `counts` valid tokens stand, padded to `size`."""
    valid = np.asarray(valid)
    ranks = (valid.sum(-1) - counts)[:, None] + np.arange(size)
    places = np.argsort(~valid, stable=True)
    return np.take_along_axis(places, ranks.clip(0, valid.shape[1] - 1), 1).astype(np.int32)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _allocate(
    config: DecoderConfig, rows: int, slots: int, start: list[KeysValues] | None
) -> list[KeysValues]:
    zeros = jnp.zeros((rows * config.key_heads, slots, config.head_size))
    if start is None:
        return [KeysValues(zeros.mT, zeros)] * config.layers

    def begun(kept: Array) -> Array:
        return zeros.at[:, : kept.shape[1]].set(jnp.tile(kept, (rows, 1, 1)))

    return [KeysValues(begun(keys.mT).mT, begun(values)) for keys, values in start]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _place(config: DecoderConfig, capacity: int, lengths: Array, valid: Array) -> tuple[Geometry, Array]:
    positions = lengths[:, None] + valid.cumsum(-1) - 1
    geometry = config.geometry(positions, jnp.arange(capacity) <= positions[..., None])
    return geometry, jnp.where(valid, positions, capacity)  # past the end: not written


def _block(
    block: Block, layer: KeysValues, x: Array, geometry: Geometry, slots: Array
) -> tuple[KeysValues, Array]:
    change, layer = block(x, geometry, layer, slots)
    return layer, x + change


def _next_tokens(decoder: Decoder, x: Array, places: Array, among: Array | None) -> Array:
    """Log-probabilities of the token after each of `places`."""
    return jax.nn.log_softmax(decoder.logits(x[jnp.arange(len(x))[:, None], places], among))


def _given_tokens(decoder: Decoder, x: Array, places: Array, tokens: Array) -> tuple[Array, Array]:
    """The log-probability of `tokens` after `places`, and whether each is the likeliest there."""
    scores = _next_tokens(decoder, x, places, None)
    given = jnp.take_along_axis(scores, tokens[..., None], -1)[..., 0]
    return given, given == scores.max(-1)
