"""Modules as compiled functions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx

Function = Callable[..., Any]


def _call(module: Any, *inputs: Any) -> Any:
    return module(*inputs)


@functools.lru_cache(maxsize=64)
def _compile(function: Function, graph: nnx.GraphDef[Any], tree: Any, consumes: bool) -> Function:
    return jax.jit(
        lambda arrays, *inputs: function(nnx.merge(graph, jax.tree.unflatten(tree, arrays)), *inputs),
        donate_argnums=(1,) * consumes,
    )


def compiled(module: nnx.Module, function: Function = _call, consumes: bool = False) -> Function:
    """`function(module, *inputs)` with the module's current weights, without `nnx.jit`'s walk at each call.

    Modules of one shape share the compiled code. `consumes` lets the result reuse the first input's memory.
    """
    graph, state = nnx.split(module)
    run = _compile(function, graph, jax.tree.structure(state), consumes)
    variables = jax.tree.leaves(nnx.variables(module), lambda node: isinstance(node, nnx.Variable))
    return lambda *inputs: run([variable.get_raw_value() for variable in variables], *inputs)


compiled_frozen = functools.lru_cache(maxsize=4)(compiled)  # for a module that gets no new parts
