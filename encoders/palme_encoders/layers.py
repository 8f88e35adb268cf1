"""Dense layers and norms, without biases as in PaLM."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float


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
    if a.shape[-1] <= b.shape[-1]:
        return product(opaque(a.mT), b)
    return opaque(product(opaque(b.mT), a)).mT


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def matmul(a: Array, b: Array, dtype: str, transposed: bool = False) -> Array:
    """`product` of float32 arrays rounded to `dtype`, in the backward pass too."""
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


matmul.defvjp(_matmul_forward, _matmul_backward)


def waves(x: Float[Array, "*batch n"], frequencies: np.ndarray) -> Float[Array, "*batch 2*n*frequencies"]:
    """The sine and cosine of each number at each frequency."""
    angles = (x[..., None] * frequencies).reshape(*x.shape[:-1], -1)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)


class Dense(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(jax.random.normal(rngs.params(), (inputs, outputs)) * inputs**-0.5)
        self.compute_dtype = "float32"

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        rows = matmul(x.reshape(-1, x.shape[-1]), self.kernel[...], self.compute_dtype)
        return rows.reshape(*x.shape[:-1], -1)


class LayerNorm(nnx.Module):
    def __init__(self, width: int) -> None:
        self.scale = nnx.Param(jnp.ones(width))

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        centred = x - x.mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-6) * self.scale[...]
