"""PaLM's Adafactor, AdamW and Muon."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from palme_encoders.layers import opaque, product
from palme_encoders.settings import Settings

_PALM_PLATEAU = 10_000  # steps before PaLM's learning rate starts to fall
_FINAL_FRACTION = 0.01
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Jordan et al. 2024


class OptimizerConfig(Settings):
    """The defaults are PaLM's. `weight_decay` applies to AdamW and Muon; Adafactor decays by lr²."""

    name: Literal["adafactor", "adamw", "muon"] = "adafactor"
    learning_rate: PositiveFloat = 0.01
    schedule: Literal["inverse-sqrt", "linear-decay"] = "inverse-sqrt"
    warmup_steps: NonNegativeInt = 0
    decay_fraction: float = Field(
        default=0.7, gt=0, le=1
    )  # the last part of the run, over which "linear-decay" falls
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat = 1.0

    def rate(self, steps: int) -> optax.Schedule:
        def at(done: Any) -> Any:
            if self.schedule == "inverse-sqrt":
                decay = jnp.sqrt(_PALM_PLATEAU / jnp.maximum(done + 1, _PALM_PLATEAU))
            else:
                decay = jnp.clip((1 - done / steps) / self.decay_fraction, _FINAL_FRACTION, 1)
            return self.learning_rate * decay * jnp.minimum(1, (done + 1) / (self.warmup_steps + 1))

        return at

    def build(self, steps: int, dtype: str = "float32") -> optax.GradientTransformation:
        """`dtype` is that of Muon's matrix products."""
        rate = self.rate(steps)
        if self.name == "adafactor":
            update = _adafactor(rate)
        elif self.name == "adamw":
            update = optax.adamw(rate, b2=0.95, weight_decay=self.weight_decay, mask=_kernels)
        else:
            update = _muon(rate, self.weight_decay, dtype)
        return optax.chain(optax.clip_by_global_norm(self.clip_norm), update)


def _adafactor(rate: optax.Schedule) -> optax.GradientTransformation:
    return optax.chain(
        optax.scale_by_factored_rms(factored=False, decay_rate=0.8),
        optax.scale_by_schedule(rate),
        optax.scale_by_param_block_rms(),
        optax.ema(0.9, debias=False),
        optax.inject_hyperparams(optax.add_decayed_weights)(lambda done: rate(done) ** 2),
        optax.scale(-1),
    )


def _kernels(parameters: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: "kernel" in jax.tree_util.keystr(path), parameters)


def _orthogonalised(update: Array, dtype: str) -> Array:
    """Newton-Schulz iterations that bring every singular value near 1.

    bfloat16 is precise enough, and Optax's version takes only float32.
    """
    inputs, outputs = update.shape
    x = update / (jnp.linalg.norm(update) + 1e-8)
    x = (x if inputs <= outputs else opaque(x.T)).astype(dtype)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = product(x, x, transposed=True).astype(dtype)
        polynomial = a * jnp.eye(len(x)) + b * gram.astype(jnp.float32) + c * product(gram, gram)
        x = product(polynomial.astype(dtype), x).astype(dtype)
    # A rate of 1 then changes a kernel by about its initial size.
    return (
        x.astype(jnp.float32) * (outputs / inputs) ** 0.5
        if inputs <= outputs
        else opaque(x).T.astype(jnp.float32)
    )


def _muon(rate: optax.Schedule, weight_decay: float, dtype: str) -> optax.GradientTransformation:
    """Muon for dense kernels; Adam for embeddings, biases and norms."""
    kernels = optax.chain(
        optax.trace(0.95, nesterov=True),
        optax.stateless_with_tree_map(lambda update, _: _orthogonalised(update, dtype)),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )
    return optax.partition(
        {"kernels": kernels, "others": optax.adam(rate, b2=0.95, nesterov=True)},
        lambda parameters: jax.tree.map(lambda dense: "kernels" if dense else "others", _kernels(parameters)),
    )
