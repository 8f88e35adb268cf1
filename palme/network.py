"""The weights of a PaLM-E: encoders that feed one decoder."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float
from pydantic import Field

from palme.decoder import Decoder, DecoderConfig
from palme.sentences import PADDING, PREFIX, Batch
from palme_encoders.encoder import AnyEncoder
from palme_encoders.settings import Settings


class ModelConfig(Settings):
    decoder: DecoderConfig
    encoders: dict[str, AnyEncoder] = Field(default_factory=dict)


class Network(nnx.Module):
    def __init__(self, config: ModelConfig, rngs: nnx.Rngs) -> None:
        self.decoder = Decoder(config.decoder, rngs)
        width = config.decoder.width
        self.encoders = nnx.Dict(
            {name: config.encoders[name].build(width, rngs) for name in sorted(config.encoders)}
        )

    def embed(self, batch: Batch) -> tuple[Float[Array, "rows length width"], Bool[Array, "rows length"]]:
        """Word embeddings with the encoded observations in their places, and which tokens count."""
        x, valid = self.decoder.embedding[...][batch.tokens], batch.segments != PADDING
        if not batch.observations:
            return x, valid
        rows, _, width = x.shape
        encoded = [
            self.encoders[name](jax.lax.collapse(slots, 0, 2))
            for name, slots in sorted(batch.observations.items())
        ]
        tokens = jnp.concatenate([part.tokens.reshape(rows, -1, width) for part in encoded], 1)
        tokens_valid = jnp.concatenate([part.valid.reshape(rows, -1) for part in encoded], 1)
        place, is_word = (jnp.arange(rows)[:, None], batch.observed), batch.observed < 0
        encoded_x = tokens[place] + x * (batch.tokens > 0)[..., None]
        return jnp.where(is_word[..., None], x, encoded_x), valid & (is_word | tokens_valid[place])

    def __call__(
        self, batch: Batch, dropout_key: Array | None = None
    ) -> Float[Array, "rows length vocabulary"]:
        x, valid = self.embed(batch)
        keys, queries = batch.segments[:, None, :], batch.segments[:, :, None]
        causal = jnp.tri(x.shape[1], dtype=bool)
        visible = causal & valid[:, None, :] & ((keys == PREFIX) | (keys == queries))
        return self.decoder.logits(self.decoder(x, visible, dropout_key))
