"""Where weights and batches lie on a mesh of devices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec
from pydantic import PositiveInt

from palme_encoders.errors import InputError
from palme_encoders.settings import Settings

_ROWS = "data", "fsdp"
# These read what the layer before them wrote in slices, so that a block needs one sum over `tensor`.
_SLICED_INPUTS = "mlp_output", "attention_output", "embedding"


class MeshConfig(Settings):
    data: PositiveInt = 1  # copies of the weights, each with other rows
    fsdp: PositiveInt = 1  # other rows too, and a slice of every matrix and of its optimiser state
    tensor: PositiveInt = 1  # the same rows, and a slice of every product

    @property
    def devices(self) -> int:
        return self.data * self.fsdp * self.tensor


class Placement:
    """One device. It leaves every array as it is."""

    def weights(self, make: Callable[[Any], Any], tree: Any) -> Any:
        """`make(tree)` on the devices, where `tree` is weights that every host has whole."""
        return make(tree)

    def held(self, tree: Any) -> Any:
        """Within a compiled step: keeps weights, or their gradients, in their places."""
        return tree

    def own_rows(self, rows: int) -> Sequence[int]:
        """The rows of a batch that this host's devices work on."""
        return range(rows)

    def batch(self, own: Any) -> Any:
        """The whole batch, from each host's own rows."""
        return own

    def rows_apart(self, part: Any) -> Any:
        """Within a compiled step: spreads a microbatch over the devices."""
        return part

    def whole(self, tree: Any) -> Any:
        """A copy for this host alone. Every host must ask for it."""
        return jax.tree.map(jnp.copy, tree)


class OnMesh(Placement):
    def __init__(self, config: MeshConfig) -> None:
        self._sizes, self._row_shards = config.model_dump(), config.data * config.fsdp
        self._mesh = self._make_mesh(tuple(self._sizes.values()), tuple(self._sizes))
        self._rows = NamedSharding(self._mesh, PartitionSpec(_ROWS))

    def _make_mesh(self, sizes: tuple[int, ...], names: tuple[str, ...]) -> Any:
        wanted, present = math.prod(sizes), jax.device_count()
        if wanted > present or (wanted < present and jax.process_count() > 1):
            raise InputError(f"training.mesh has {wanted} device(s), but JAX finds {present}.")
        return jax.make_mesh(sizes, names, (AxisType.Auto,) * len(sizes), devices=jax.devices()[:wanted])

    def _shardings(self, tree: Any) -> Any:
        def sharding(path: Any, leaf: Any) -> NamedSharding:
            if leaf.ndim != 2:
                return NamedSharding(self._mesh, PartitionSpec())
            sliced = any(name in jax.tree_util.keystr(path) for name in _SLICED_INPUTS)
            axes = zip(("tensor", "fsdp") if sliced else ("fsdp", "tensor"), leaf.shape, strict=True)
            even = (None if size % self._sizes[axis] else axis for axis, size in axes)
            return NamedSharding(self._mesh, PartitionSpec(*even))

        return jax.tree.map_with_path(sharding, tree)

    def weights(self, make: Callable[[Any], Any], tree: Any) -> Any:
        def spread(array: Any, sharding: NamedSharding) -> Any:
            return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

        placed = jax.tree.map(spread, tree, self._shardings(tree))
        return jax.jit(make, out_shardings=self._shardings(jax.eval_shape(make, tree)))(placed)

    def held(self, tree: Any) -> Any:
        return jax.lax.with_sharding_constraint(tree, self._shardings(tree))

    def _check(self, rows: int) -> None:
        if rows % self._row_shards:
            raise InputError(
                f"A batch or microbatch of {rows} row(s) does not divide among the {self._row_shards} "
                "devices of training.mesh's data × fsdp."
            )

    def own_rows(self, rows: int) -> Sequence[int]:
        self._check(rows)
        slices = self._rows.addressable_devices_indices_map((rows,)).values()
        return sorted({row for index in slices if index for row in range(rows)[index[0]]})

    def batch(self, own: Any) -> Any:
        if jax.process_count() == 1:
            self._check(len(jax.tree.leaves(own)[0]))
        return jax.make_array_from_process_local_data(self._rows, own)

    def rows_apart(self, part: Any) -> Any:
        self._check(len(jax.tree.leaves(part)[0]))
        return jax.lax.with_sharding_constraint(part, self._rows)

    def whole(self, tree: Any) -> Any:
        return jax.tree.map(jnp.array, multihost_utils.process_allgather(tree, tiled=True))


class OnPaper(OnMesh):
    """A mesh that need not exist. Its arrays are only shapes with their places."""

    def _make_mesh(self, sizes: tuple[int, ...], names: tuple[str, ...]) -> Any:
        return AbstractMesh(sizes, names, (AxisType.Auto,) * len(sizes))

    def weights(self, make: Callable[[Any], Any], tree: Any) -> Any:
        made = jax.eval_shape(make, tree)
        return jax.tree.map(
            lambda leaf, sharding: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
            made,
            self._shardings(made),
        )

    def own_rows(self, rows: int) -> Sequence[int]:
        self._check(rows)
        return range(rows // self._row_shards)

    def batch(self, own: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(
                (len(leaf) * self._row_shards, *leaf.shape[1:]), leaf.dtype, sharding=self._rows
            ),
            own,
        )


def placement_for(mesh: MeshConfig | None) -> Placement:
    """Several hosts without a mesh are data-parallel."""
    if mesh is None and jax.process_count() > 1:
        mesh = MeshConfig(data=jax.device_count())
    return OnMesh(mesh) if mesh else Placement()


def bytes_a_device(tree: Any) -> int:
    leaves = jax.tree.leaves(tree)
    return sum(math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize for leaf in leaves)
