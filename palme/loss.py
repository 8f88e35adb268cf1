"""PaLM's loss, over the answers only."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from palme.mixtures import TrainingBatch
from palme.network import Network
from palme_encoders.parts import without_lora

Z_LOSS = 1e-4
Sums = dict[str, tuple[Array, Array]]  # name -> a total, and the count that makes it a mean


def token_losses(
    logits: Float[Array, "*batch vocabulary"], targets: Int[Array, "*batch"]
) -> Float[Array, "*batch"]:
    log_z = jax.nn.logsumexp(logits, -1)
    return log_z - jnp.take_along_axis(logits, targets[..., None], -1)[..., 0] + Z_LOSS * log_z**2


def _targets(batch: TrainingBatch) -> tuple[Array, Array]:
    # A row's first token is never scored, so rolling it to the end is harmless.
    return jnp.roll(batch.inputs.tokens, -1, 1), jnp.roll(batch.scored, -1, 1)


def answer_loss(sources: Sequence[str], network: Network, batch: TrainingBatch, key: Array) -> Sums:
    targets, scored = _targets(batch)
    logits = network(batch.inputs, key)
    losses = token_losses(logits, targets)
    if batch.distilled is not None:
        taught = jax.lax.stop_gradient(jax.nn.softmax(without_lora(network)(batch.inputs)))
        divergence = optax.losses.kl_divergence(jax.nn.log_softmax(logits), taught)
        losses = jnp.where(batch.distilled[:, None], divergence, losses)
    totals, counts = (losses * scored).sum(-1), scored.sum(-1)
    sums = {"loss": (totals.sum(), counts.sum())}
    for index, name in enumerate(sources):
        own = batch.sources == index
        sums[f"loss/{name}"] = totals.sum(where=own), counts.sum(where=own)
        sums[f"share/{name}"] = own.sum(), jnp.asarray(len(own))
        sums[f"token-share/{name}"] = counts.sum(where=own), counts.sum()
    return sums


def judged(network: Network, batch: TrainingBatch) -> Sums:
    """The loss, the `answers` that greedy decoding would give word for word, and the `tokens` it would."""
    (targets, scored), logits = _targets(batch), network(batch.inputs)
    wrong, segments = scored & (logits.argmax(-1) != targets), batch.inputs.segments
    spoilt = (wrong[:, None, :] & (segments[:, :, None] == segments[:, None, :])).any(-1)
    starts = scored & ~batch.scored
    return {
        "loss": ((token_losses(logits, targets) * scored).sum(), scored.sum()),
        "answers": ((starts & ~spoilt).sum(), starts.sum()),
        "tokens": ((scored & ~wrong).sum(), scored.sum()),
    }
