"""The optimisation step, for any module and loss."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array
from pydantic import NonNegativeInt, PositiveInt

from palme.loss import Sums
from palme.optimizers import OptimizerConfig
from palme_encoders.errors import InputError
from palme_encoders.parts import learning
from palme_encoders.settings import Settings

Loss = Callable[[Any, Any, Array], Sums]  # (module, batch, key) -> sums, of which "loss" is minimised


class TrainingConfig(Settings):
    steps: PositiveInt
    seed: NonNegativeInt = 0
    optimizer: OptimizerConfig = OptimizerConfig()
    precision: Literal["float32", "bfloat16"] = "float32"  # of matrix products' inputs; weights stay float32
    microbatches: PositiveInt = 1  # a batch runs in this many parts, each small enough for the CPU's cache
    frozen: tuple[str, ...] = ()  # parts of the module, such as "decoder" or "encoders.image.stem"
    log_every: PositiveInt = 20
    save_every: PositiveInt = 500


class Trainer:
    def __init__(self, module: nnx.Module, loss: Loss, config: TrainingConfig) -> None:
        self.module, self.config, self._loss = module, config, loss
        learns = learning(module, config.frozen)
        working = nnx.clone(module)
        working.set_attributes(compute_dtype=config.precision, raise_if_not_found=False)
        self._graph = nnx.graphdef(working)
        parameters, fixed = nnx.state(working, lambda path, _: path in learns, ...)
        self._optimizer = config.optimizer.build(config.steps)
        # Copies, because the step reuses their memory.
        parameters = jax.tree.map(lambda array: jnp.array(array, jnp.float32), nnx.to_pure_dict(parameters))
        self.state = {"parameters": parameters, "optimizer": jax.jit(self._optimizer.init)(parameters)}
        self._fixed = nnx.to_pure_dict(fixed)
        self._update = jax.jit(self._updated, donate_argnums=0)

    def step(self, number: int, batch: Any) -> Sums:
        """Starts one update and returns at once, so that the caller can prepare the next batch meanwhile."""
        self.state, sums = self._update(self.state, self._fixed, number, batch)
        return sums

    def update_module(self) -> None:
        nnx.update(self.module, jax.tree.map(jnp.copy, self.state["parameters"]))

    def _updated(
        self, state: dict[str, Any], fixed: Any, number: Array, batch: Any
    ) -> tuple[dict[str, Any], Sums]:
        parameters, parts = state["parameters"], self.config.microbatches
        if (rows := len(jax.tree.leaves(batch)[0])) % parts:
            raise InputError(f"A batch of {rows} rows does not divide into {parts} microbatches.")
        split = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)
        keys = jax.random.split(jax.random.fold_in(jax.random.key(self.config.seed), number), parts)

        def total(parameters: Any, part: Any, key: Array) -> tuple[Array, Sums]:
            sums = self._loss(nnx.merge(self._graph, parameters, fixed), part, key)
            return sums["loss"][0], sums

        def accumulate(so_far: Any, microbatch: tuple[Any, Array]) -> tuple[Any, Sums]:
            gradients, sums = jax.grad(total, has_aux=True)(parameters, *microbatch)
            return optax.tree.add(so_far, gradients), sums

        gradients, sums = jax.lax.scan(accumulate, optax.tree.zeros_like(parameters), (split, keys))
        sums = jax.tree.map(jnp.sum, sums)
        gradients = optax.tree.scale(1 / jnp.maximum(sums["loss"][1], 1), gradients)
        updates, optimizer = self._optimizer.update(gradients, state["optimizer"], parameters)
        return {"parameters": optax.apply_updates(parameters, updates), "optimizer": optimizer}, sums
