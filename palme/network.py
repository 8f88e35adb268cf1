"""The weights of a PaLM-E: encoders that feed one decoder."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float
from pydantic import Field, PositiveInt

from palme.decoder import Decoder, DecoderConfig
from palme.sentences import PADDING, PREFIX, Batch
from palme_encoders.encoder import AnyEncoder
from palme_encoders.parts import add_lora
from palme_encoders.relations import Relations
from palme_encoders.settings import Settings
from palme_encoders.tower import Base, TowerConfig


class ModelConfig(Settings):
    decoder: DecoderConfig
    encoders: dict[str, AnyEncoder] = Field(default_factory=dict)
    base: Base | None = None  # of the decoder and the tokenizer
    lora: dict[str, PositiveInt] = Field(default_factory=dict)  # part -> rank

    @property
    def bases(self) -> list[Base]:
        towers = [
            config.base for _, config in sorted(self.encoders.items()) if isinstance(config, TowerConfig)
        ]
        return [self.base, *towers] if self.base else towers


class Network(nnx.Module):
    def __init__(self, config: ModelConfig, rngs: nnx.Rngs, dtype: str = "float32") -> None:
        """`dtype` is that of matrix products' inputs."""
        self.decoder = Decoder(config.decoder, rngs)
        width = config.decoder.width
        self.encoders = nnx.Dict(
            {name: config.encoders[name].build(width, rngs) for name in sorted(config.encoders)}
        )
        for part, rank in config.lora.items():
            add_lora(self, part, rank, rngs)
        self.set_attributes(compute_dtype=dtype, raise_if_not_found=False)

    def embed(self, batch: Batch) -> tuple[Float[Array, "rows length width"], Bool[Array, "rows length"]]:
        """Word embeddings with the encoded observations in their places, and which tokens count."""
        x, valid = self.decoder.words(batch.tokens), batch.segments != PADDING
        if not batch.observations:
            return x, valid
        rows, _, width = x.shape
        place, is_word = (jnp.arange(rows)[:, None], batch.observed), batch.observed < 0
        sizes = {
            name: slots.shape[1] * self.encoders[name].tokens
            for name, slots in sorted(batch.observations.items())
        }
        # The word that the sentence adds to each encoded token. The last column takes all the others.
        added = jnp.zeros((rows, sum(sizes.values()) + 1), int).at[place].set(batch.tokens)
        tokens, tokens_valid = [], []
        for name, words in zip(sizes, jnp.split(added, np.cumsum(list(sizes.values())), 1), strict=False):
            encoder, prepared = self.encoders[name], jax.lax.collapse(batch.observations[name], 0, 2)
            encoded = encoder(prepared)
            words = words.reshape(encoded.valid.shape)
            named = encoded.tokens + self.decoder.words(words) * (words > 0)[..., None]
            if isinstance(encoder.relations, Relations):
                named = encoder.relations(named, encoder.points(prepared), encoded.valid)
            tokens.append(named.reshape(rows, -1, width))
            tokens_valid.append(encoded.valid.reshape(rows, -1))
        x = jnp.where(is_word[..., None], x, jnp.concatenate(tokens, 1)[place])
        return x, valid & (is_word | jnp.concatenate(tokens_valid, 1)[place])

    def __call__(
        self, batch: Batch, dropout_key: Array | None = None
    ) -> Float[Array, "rows length vocabulary"]:
        x, valid = self.embed(batch)
        keys, queries = batch.segments[:, None, :], batch.segments[:, :, None]
        causal = jnp.tri(x.shape[1], dtype=bool)
        visible = causal & valid[:, None, :] & ((keys == PREFIX) | (keys == queries))
        return self.decoder.logits(self.decoder(x, visible, dropout_key))
