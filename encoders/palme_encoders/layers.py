"""Dense layers, their low-rank adapters, and norms."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

_FEW_ROWS, _LARGE = 32, 512  # rows of a product, and the shorter side of its matrix
_SLICE = 32  # rows of that matrix


def on_cpu() -> bool:
    """Where XLA needs the help that some functions here give it. On an accelerator that help only costs."""
    return jax.default_backend() == "cpu"


def product(a: Array, b: Array, transposed: bool = False) -> Array:
    """`a @ b`, or `a @ b.T`, summed in float32."""
    batch = tuple(range(a.ndim - 2))
    contracted = (a.ndim - 1,), (b.ndim - (1 if transposed else 2),)
    return jax.lax.dot_general(a, b, (contracted, (batch, batch)), preferred_element_type=jnp.float32)


def opaque(x: Array) -> Array:
    """`x`, behind an always-true condition that XLA does not see through."""
    rows, columns = (jax.lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - axis) for axis in (2, 1))
    return jnp.where(rows + columns >= 0, x, 0)


def product_over_rows(a: Array, b: Array) -> Array:
    """`a.T @ b`, transposing the smaller of the two in memory.

    XLA would fold a plain transpose into the product, and its CPU kernels for a transposed left side
    are three times slower. It drops optimization barriers before that pass.
    """
    if not on_cpu():
        return product(a.mT, b)
    if a.shape[-1] <= b.shape[-1]:
        return product(opaque(a.mT), b)
    return opaque(product(opaque(b.mT), a)).mT


def product_of_few_rows(a: Array, b: Array, transposed: bool = False) -> Array:
    """`product`, for a decoding pass through a large matrix.

    XLA's CPU kernels first copy the right side into their own order, which then costs more than the
    arithmetic. They read a left side in place, and copy thin slices within the cache.
    """
    if transposed:
        return opaque(product(b, opaque(a.T))).T
    return product(a.reshape(len(a), -1, _SLICE).swapaxes(0, 1), b.reshape(-1, _SLICE, b.shape[1])).sum(0)


def matmul(a: Array, b: Array, dtype: str, transposed: bool = False) -> Array:
    """`product` of the arrays rounded to `dtype`, in the backward pass too."""
    # XLA drops the widening of an array that is rounded straight back.
    return _matmul(a.astype(jnp.float32), b.astype(jnp.float32), dtype, transposed)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _matmul(a: Array, b: Array, dtype: str, transposed: bool) -> Array:
    few_rows = a.ndim == 2 and 1 < len(a) <= _FEW_ROWS and min(b.shape) >= _LARGE
    if few_rows and a.shape[1] % _SLICE == 0 and dtype == "float32" and on_cpu():
        return product_of_few_rows(a, b, transposed)
    return _matmul_forward(a, b, dtype, transposed)[0]


def _matmul_forward(a: Array, b: Array, dtype: str, transposed: bool) -> tuple[Array, tuple[Array, Array]]:
    a, b = a.astype(dtype), b.astype(dtype)
    return product(a, b, transposed), (a, b)


def _matmul_backward(
    dtype: str, transposed: bool, inputs: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    a, b = inputs
    gradient = gradient.astype(dtype)
    b_gradient = product_over_rows(gradient, a) if transposed else product_over_rows(a, gradient)
    return product(gradient, b, not transposed), b_gradient


_matmul.defvjp(_matmul_forward, _matmul_backward)


def waves(x: Float[Array, "*batch n"], frequencies: np.ndarray) -> Float[Array, "*batch 2*n*frequencies"]:
    """The sine and cosine of each number at each frequency."""
    angles = (x[..., None] * frequencies).reshape(*x.shape[:-1], -1)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)


class Dense(nnx.Module):
    bias: nnx.Param | None = None
    lora: "LowRank | None" = None

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, bias: bool = False) -> None:
        self.kernel = nnx.Param(jax.random.normal(rngs.params(), (inputs, outputs)) * inputs**-0.5)
        self.compute_dtype = "float32"
        if bias:
            self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        inputs = x.reshape(-1, x.shape[-1])
        rows = matmul(inputs, self.kernel[...], self.compute_dtype)
        if self.lora is not None:
            rows += self.lora.up(self.lora.down(inputs))
        if self.bias is not None:
            rows += self.bias[...]
        return rows.reshape(*x.shape[:-1], -1)

    def split(self, rows: Float[Array, "rows inputs"], edges: Sequence[int]) -> list[Array]:
        """The result's columns, cut at `edges`."""
        plain = self.lora is None and self.bias is None and self.kernel.dtype == jnp.float32
        if len(rows) <= rows.shape[1] or not plain:
            return jnp.split(self(rows), edges, 1)
        # With many rows, splitting the kernel copies less than splitting the result.
        return [matmul(rows, part, self.compute_dtype) for part in jnp.split(self.kernel[...], edges, 1)]


class LowRank(nnx.Module):
    """LoRA (Hu et al. 2021): a change to a kernel, as the product of two thin ones. It starts at zero."""

    def __init__(self, dense: Dense, rank: int, rngs: nnx.Rngs) -> None:
        inputs, outputs = dense.kernel.shape
        self.down, self.up = Dense(inputs, rank, rngs), Dense(rank, outputs, rngs)
        self.up.kernel[...] *= 0
        self.set_attributes(compute_dtype=dense.compute_dtype, raise_if_not_found=False)


class LayerNorm(nnx.Module):
    bias: nnx.Param | None = None

    def __init__(self, width: int, epsilon: float = 1e-6, centres: bool = True, bias: bool = False) -> None:
        """Without `centres` it is RMSNorm."""
        self.scale, self.epsilon, self.centres = nnx.Param(jnp.ones(width)), epsilon, centres
        if bias:
            self.bias = nnx.Param(jnp.zeros(width))

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        if self.centres:
            x = x - x.mean(-1, keepdims=True)
        x = x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + self.epsilon) * self.scale[...]
        return x if self.bias is None else x + self.bias[...]
