"""Modules as compiled functions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx


@functools.lru_cache(maxsize=8)
def _compile(graph: nnx.GraphDef[Any], tree: jax.tree_util.PyTreeDef) -> Callable[..., Any]:
    return jax.jit(lambda arrays, *inputs: nnx.merge(graph, jax.tree.unflatten(tree, arrays))(*inputs))


def compiled(module: nnx.Module) -> Callable[..., Any]:
    """Calls the module with the weights that it has now, without `nnx.jit`'s walk of it at each call."""
    graph, state = nnx.split(module)
    arrays, tree = jax.tree.flatten(state)
    return functools.partial(_compile(graph, tree), arrays)


# For frozen modules only: it keeps the weights of the first call, and saves even the one walk.
compiled_frozen = functools.lru_cache(maxsize=4)(compiled)
