"""Reads a command beside the blocks in sight, and says which block is to go where."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, PositiveInt

from palme import Tokenizer
from palme.sentences import bucket
from palme_encoders.attention import Geometry
from palme_encoders.detector import attribute_codes
from palme_encoders.errors import InputError
from palme_encoders.layers import Dense, LayerNorm
from palme_encoders.settings import Settings
from palme_encoders.transformer import Block
from palme_envs.language_table.aims import Aim
from palme_envs.language_table.board import COLOURS, SHAPES
from palme_policies.interfaces import canonical

_CODES = attribute_codes((len(COLOURS), len(SHAPES)))
_DISTANCES = np.array([0.05, 0.065, 0.08, 0.1], np.float32)
_SUMMARIES = 3  # tokens before the text: for the block, the references and the rest
_HEADS = 4
NUMBER_SCALES = np.array([0.2, 0.2, 0.1, 0.02], np.float32)  # of an aim's offset, outward and tolerance
PADDING = -1
USUAL_TOKENS, MAX_TOKENS = 32, 128


class ReaderConfig(Settings):
    vocabulary: PositiveInt
    width: int = Field(default=64, gt=0, multiple_of=2 * _HEADS)
    layers: PositiveInt = 3


def read_tokens(text: str, tokenizer: Tokenizer) -> np.ndarray:
    if not canonical(text):
        raise InputError('The command is empty. Set observation["instruction"].')
    tokens = tokenizer.encode(" " + canonical(text))
    if len(tokens) > MAX_TOKENS:
        raise InputError(
            f"The command has {len(tokens)} tokens, and the policy reads {MAX_TOKENS}. Shorten it."
        )
    return np.array(tokens + [PADDING] * (bucket(len(tokens), USUAL_TOKENS) - len(tokens)), np.int32)


class Reading(NamedTuple):
    """Scores are logits."""

    block: Float[Array, "n kinds"]
    references: Float[Array, "n kinds"]
    switches: Float[Array, "n 2"]  # from_start, sliding
    numbers: Float[Array, "n 4"]

    def aim(self) -> Aim:
        """Of the first row."""
        block, references, switches, numbers = (np.asarray(part)[0] for part in self)
        x, y, outward, tolerance = (numbers * NUMBER_SCALES).tolist()
        from_start, sliding = (switches > 0).astype(float).tolist()
        return Aim(
            int(block.argmax()),
            1.0 * (references > 0),
            from_start,
            sliding,
            np.array([x, y]),
            outward,
            tolerance,
        )


class Reader(nnx.Module):
    def __init__(self, config: ReaderConfig, rngs: nnx.Rngs) -> None:
        width, values = config.width, _CODES.shape[1]
        self.embedding = nnx.Param(jax.random.normal(rngs.params(), (config.vocabulary, width)))
        self.summaries = nnx.Param(jax.random.normal(rngs.params(), (_SUMMARIES, width)))
        self.blocks = nnx.List([Block(width, _HEADS, width // 2, rngs) for _ in range(config.layers)])
        self.norm = LayerNorm(width)
        self.block, self.named = Dense(width, values + 1, rngs), Dense(width, values + len(_CODES), rngs)
        self.context, self.evidence = Dense(width, width, rngs), Dense(5 + len(_DISTANCES), width, rngs)
        self.reference, self.rest = Dense(width, 1, rngs), Dense(width, 6, rngs)

    def __call__(
        self,
        tokens: Int[Array, "n length"],
        present: Bool[Array, "n kinds"],
        centres: Float[Array, "n kinds 2"],
    ) -> Reading:
        rows = len(tokens)
        x = jnp.concatenate([jnp.tile(self.summaries[...], (rows, 1, 1)), self.embedding[...][tokens]], 1)
        valid = jnp.pad(tokens != PADDING, ((0, 0), (_SUMMARIES, 0)), constant_values=True)
        visible = jnp.broadcast_to(valid[:, None], (rows, x.shape[1], x.shape[1]))
        geometry = Geometry.of(valid.cumsum(1), visible, _HEADS, x.shape[2] // 2)
        for layer in self.blocks:
            x += layer(x, geometry)[0]
        for_block, for_references, for_rest = jnp.unstack(self.norm(x[:, :_SUMMARIES]), axis=1)

        # Colour and shape are scored apart, so a pair of blocks that training never named is nothing new.
        wanted = self.block(for_block)
        block = wanted[:, 1:] @ _CODES.T + wanted[:, :1] * present
        chosen = jax.nn.one_hot(block.argmax(1), len(_CODES))
        distances = jnp.linalg.norm(centres - (chosen[..., None] * centres).sum(1, keepdims=True), axis=-1)
        by_value, by_kind = jnp.split(self.named(for_references), [_CODES.shape[1]], 1)
        colours = np.arange(_CODES.shape[1]) < len(COLOURS)
        facts = (
            (by_value * colours) @ _CODES.T,
            (by_value * ~colours) @ _CODES.T,
            by_kind,
            2.0 * present,
            2 * chosen,
        )
        nearer = 2 * present[..., None] * jnp.tanh(8 * (1 - distances[..., None] / _DISTANCES))
        evidence = self.evidence(jnp.concatenate([jnp.stack(facts, -1), nearer], -1))
        references = 3 * self.reference(jax.nn.gelu(evidence + self.context(for_references)[:, None]))[..., 0]
        rest = self.rest(for_rest)
        return Reading(block, references, 2 * rest[:, :2], 0.3 * rest[:, 2:])
