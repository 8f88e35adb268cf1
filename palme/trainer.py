"""The optimisation step, for any module and loss."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array
from pydantic import Field, NonNegativeInt, PositiveInt

from palme.loss import Sums
from palme.memory import keep_freed_memory
from palme.optimizers import OptimizerConfig
from palme.precision import fastest_dtype
from palme.sharding import MeshConfig, Placement, placement_for
from palme_encoders.errors import InputError
from palme_encoders.layers import on_cpu
from palme_encoders.parts import learning
from palme_encoders.settings import Settings

Loss = Callable[[Any, Any, Array], Sums]  # (module, batch, key) -> sums, of which "loss" is minimised


class TrainingConfig(Settings):
    steps: PositiveInt
    seed: NonNegativeInt = 0
    optimizer: OptimizerConfig = OptimizerConfig()
    precision: Literal["float32", "bfloat16", "fastest"] = "float32"
    microbatches: PositiveInt = 1  # on a CPU a batch runs in this many parts, each to fit its cache
    frozen: tuple[str, ...] = ()  # parts of the module, such as "decoder" or "encoders.image.stem"
    log_every: PositiveInt = 20
    save_every: PositiveInt = 500
    # After each of these steps, an update sums the gradients of that many batches. Before the first, of one.
    accumulate: dict[NonNegativeInt, PositiveInt] = Field(default_factory=dict)
    mesh: MeshConfig | None = None
    remat: bool = False  # each block runs again in the backward pass, so that only its input is kept

    @property
    def product_dtype(self) -> str:
        """Of matrix products' inputs. The weights that learn stay float32."""
        return fastest_dtype() if self.precision == "fastest" else self.precision

    @property
    def stored_dtype(self) -> str:
        return "float32" if self.precision == "float32" else "bfloat16"

    def batches_in(self, steps: int) -> int:
        """How many batches the first `steps` steps take."""
        total, count = steps, 1
        for after, new_count in sorted(self.accumulate.items()):
            total, count = total + max(0, steps - after) * (new_count - count), new_count
        return total


class Trainer:
    def __init__(
        self, module: nnx.Module, loss: Loss, config: TrainingConfig, placement: Placement | None = None
    ) -> None:
        """`placement` is by default on `config.mesh`."""
        keep_freed_memory()
        self.module, self.config, self._loss = module, config, loss
        self._seed = np.uint32(config.seed % 2**32)  # an argument, so that seeds share the compiled step
        self.placement = placement or placement_for(config.mesh)
        learns = learning(module, config.frozen)
        working = nnx.clone(module)
        dtype = config.product_dtype
        working.set_attributes(compute_dtype=dtype, remat=config.remat, raise_if_not_found=False)
        self._graph = nnx.graphdef(working)
        parameters, fixed = nnx.state(working, lambda path, _: path in learns, ...)
        self._optimizer = config.optimizer.build(config.steps, dtype)
        self.state = self.placement.weights(self._first_state, nnx.to_pure_dict(parameters))
        self.fixed = self.placement.weights(lambda same: same, nnx.to_pure_dict(fixed))
        # Apart, so that the optimiser is compiled once however many shapes the batches have.
        self._add, self._apply = (
            jax.jit(self._added, donate_argnums=4),
            jax.jit(self._applied, donate_argnums=0),
        )

    def step(self, number: int, *batches: Any) -> Sums:
        """Starts one update and returns at once, so that the caller can prepare the next batch meanwhile."""
        so_far = None
        for index, batch in enumerate(map(self.placement.batch, batches)):
            so_far = self._add(
                self.state["parameters"], self.fixed, (self._seed, number, index), batch, so_far
            )
        self.state, sums = self._apply(self.state, so_far)
        return sums

    def lowered(self, batch: Any, platform: str) -> jax.stages.Lowered:
        """One step as a program for that platform, such as "tpu". Nothing is compiled or run."""
        traced = jax.jit(self._updated).trace(self.state, self.fixed, 1, self.placement.batch(batch))
        return traced.lower(lowering_platforms=(platform,))

    def update_module(self) -> None:
        nnx.update(self.module, self.placement.whole(self.state["parameters"]))

    def _first_state(self, parameters: Any) -> dict[str, Any]:
        # Copies, because the step reuses their memory.
        parameters = jax.tree.map(lambda array: jnp.array(array, jnp.float32), parameters)
        return {"parameters": parameters, "optimizer": jax.jit(self._optimizer.init)(parameters)}

    def _updated(self, state: dict[str, Any], fixed: Any, number: Array, batch: Any) -> Any:
        return self._applied(
            state, self._added(state["parameters"], fixed, (self._seed, number, 0), batch, None)
        )

    def _added(self, parameters: Any, fixed: Any, place: tuple[Any, ...], batch: Any, so_far: Any) -> Any:
        seed, number, index = place
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), number), index)
        new = self._gradients(parameters, fixed, key, batch)
        return new if so_far is None else optax.tree.add(so_far, new)

    def _gradients(self, parameters: Any, fixed: Any, key: Array, batch: Any) -> tuple[Any, Sums]:
        """Of the loss's total, not of its mean."""
        parts = self.config.microbatches
        if (rows := len(jax.tree.leaves(batch)[0])) % parts:
            raise InputError(f"A batch of {rows} rows does not divide into {parts} microbatches.")
        parts = parts if on_cpu() else 1
        split = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)

        def total(parameters: Any, part: Any, key: Array) -> tuple[Array, Sums]:
            sums = self._loss(nnx.merge(self._graph, parameters, fixed), self.placement.rows_apart(part), key)
            return sums["loss"][0], sums

        def accumulate(so_far: Any, microbatch: tuple[Any, Array]) -> tuple[Any, Sums]:
            gradients, sums = jax.grad(total, has_aux=True)(parameters, *microbatch)
            return self.placement.held(optax.tree.add(so_far, gradients)), sums

        microbatches = split, jax.random.split(key, parts)
        gradients, sums = jax.lax.scan(accumulate, optax.tree.zeros_like(parameters), microbatches)
        return gradients, jax.tree.map(jnp.sum, sums)

    def _applied(self, state: dict[str, Any], totals: tuple[Any, Sums]) -> tuple[dict[str, Any], Sums]:
        parameters, (gradients, sums) = state["parameters"], totals
        gradients = optax.tree.scale(1 / jnp.maximum(sums["loss"][1], 1), gradients)
        updates, optimizer = self._optimizer.update(gradients, state["optimizer"], parameters)
        state = {"parameters": optax.apply_updates(parameters, updates), "optimizer": optimizer}
        return self.placement.held(state), sums
