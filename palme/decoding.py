"""Batched decoding over a preallocated cache: greedy or sampled, free or held to a grammar."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from palme.constraints import Node
from palme.decoder import Cache
from palme.network import Network
from palme.sentences import Batch, bucket
from palme.tokenizer import Tokenizer

StopReason = Literal["end", "max_tokens", "context"]


@dataclass(frozen=True)
class Generation:
    text: str
    tokens: list[int]
    stop_reason: StopReason  # anything but "end" means that the text was cut short
    log_probability: float  # of the tokens under the model, before temperature and grammar


class Passes(NamedTuple):
    """The compiled passes of one architecture. Each takes the network's arrays first."""

    logits: Callable[..., Array]
    prefill: Callable[..., tuple[Array, Cache]]
    extend: Callable[..., tuple[Array, Cache]]

    @staticmethod
    def of(network: Network) -> tuple["Passes", list[Array]]:
        graph, state = nnx.split(network)
        arrays, tree = jax.tree.flatten(state)
        return _compile(graph, tree), arrays


@functools.lru_cache(maxsize=8)
def _compile(graph: nnx.GraphDef[Network], tree: jax.tree_util.PyTreeDef) -> Passes:
    def network(arrays: list[Array]) -> Network:
        return nnx.merge(graph, jax.tree.unflatten(tree, arrays))

    def logits(arrays: list[Array], batch: Batch) -> Array:
        return network(arrays)(batch)

    def prefill(arrays: list[Array], batch: Batch, slots: int) -> tuple[Array, Cache]:
        decoder = (whole := network(arrays)).decoder
        x, valid = whole.embed(batch)
        x, cache = decoder.extend(decoder.empty_cache(len(x), slots), x, valid)
        last = (valid * jnp.arange(x.shape[1])).max(-1)
        return decoder.logits(x[jnp.arange(len(x)), last]), cache

    def extend(arrays: list[Array], cache: Cache, tokens: Array) -> tuple[Array, Cache]:
        decoder = network(arrays).decoder
        x, cache = decoder.extend(
            cache, decoder.embedding[...][tokens[:, None]], jnp.ones((len(tokens), 1), bool)
        )
        return decoder.logits(x[:, 0]), cache

    return Passes(jax.jit(logits), jax.jit(prefill, static_argnums=2), jax.jit(extend, donate_argnums=1))


class _Continuation:
    """One row's text so far."""

    def __init__(self, room: int, max_tokens: int, node: Node | None, random: np.random.Generator) -> None:
        self._room, self._max_tokens, self._node, self._random = room, max_tokens, node, random
        self.tokens: list[int] = []
        self.log_probability = 0.0
        self.stop_reason = self._check_stop()

    def choose(self, log_probabilities: np.ndarray, temperature: float, tokenizer: Tokenizer) -> int:
        if self.stop_reason:
            return 0
        allowed = np.arange(tokenizer.size) if self._node is None else np.fromiter(self._node, int)
        scores = log_probabilities[allowed]
        if temperature:
            scores = scores + temperature * self._random.gumbel(size=len(scores))
        token = int(allowed[scores.argmax()])
        self.log_probability += float(log_probabilities[token])
        if token == tokenizer.end:
            self.stop_reason = "end"
        else:
            self.tokens.append(token)
            self._node = None if self._node is None else self._node[token]
            self.stop_reason = self._check_stop()
        return token

    def result(self, tokenizer: Tokenizer) -> Generation:
        assert self.stop_reason
        return Generation(tokenizer.decode(self.tokens), self.tokens, self.stop_reason, self.log_probability)

    def _check_stop(self) -> StopReason | None:
        if self._node == {}:
            return "end"
        if len(self.tokens) >= self._max_tokens:
            return "max_tokens"
        return "context" if len(self.tokens) >= self._room else None


def decode(
    network: Network,
    tokenizer: Tokenizer,
    batch: Batch,
    max_tokens: int,
    temperature: float,
    seeds: Sequence[Sequence[int]],
    grammar: Node | None,
) -> list[Generation]:
    """Continues one row for each seed; any further rows are padding."""
    passes, arrays = Passes.of(network)
    context = network.decoder.config.context
    logits, cache = passes.prefill(arrays, batch, min(context, bucket(batch.tokens.shape[1] + max_tokens)))
    rows = [
        _Continuation(context - length, max_tokens, grammar, np.random.default_rng(seed))
        for length, seed in zip(cache.lengths.tolist(), seeds, strict=False)
    ]
    while True:
        scores = np.asarray(logits)[: len(rows)]
        scores = scores - scores.max(-1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(-1, keepdims=True))
        tokens = np.zeros(len(batch.tokens), np.int32)
        tokens[: len(rows)] = [row.choose(scores[i], temperature, tokenizer) for i, row in enumerate(rows)]
        if all(row.stop_reason for row in rows):
            return [row.result(tokenizer) for row in rows]
        logits, cache = passes.extend(arrays, cache, tokens)
