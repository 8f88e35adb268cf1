"""A convolution as one matrix product over windows, which trains faster on CPUs than XLA's own."""

from typing import Self

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from pydantic import PositiveInt, model_validator

from palme_encoders.layers import Dense
from palme_encoders.settings import Settings


class ConvolutionConfig(Settings):
    channels: PositiveInt
    kernel: tuple[PositiveInt, PositiveInt]  # height, width
    stride: PositiveInt = 1

    @model_validator(mode="after")
    def _covers_every_pixel(self) -> Self:
        if min(self.kernel) < self.stride:
            raise ValueError("a kernel is at least as large as its stride")
        return self


class Convolution(nnx.Module):
    """Zero padding, so that the output is the input's size over the stride."""

    def __init__(self, inputs: int, config: ConvolutionConfig, rngs: nnx.Rngs) -> None:
        self.window, self.stride = config.kernel, config.stride
        self.dense = Dense(inputs * config.kernel[0] * config.kernel[1], config.channels, rngs)
        self.bias = nnx.Param(jnp.zeros(config.channels))

    def __call__(self, x: Float[Array, "n height width inputs"]) -> Float[Array, "n rows columns channels"]:
        n, height, width, inputs = x.shape
        stride, rows, columns = self.stride, height // self.stride, width // self.stride
        if self.window == (stride, stride):
            windows = x.reshape(n, rows, stride, columns, -1).swapaxes(2, 3).reshape(n, rows, columns, -1)
        else:
            margins = [
                ((size - stride) // 2, size + -size % stride - stride - (size - stride) // 2)
                for size in self.window
            ]
            x = jnp.pad(x, ((0, 0), *margins, (0, 0)))
            x = x.reshape(n, x.shape[1] // stride, stride, -1, stride, inputs)
            taps = [
                (*divmod(i, stride), *divmod(j, stride))
                for i in range(self.window[0])
                for j in range(self.window[1])
            ]
            windows = jnp.concatenate(
                [x[:, i : i + rows, di, j : j + columns, dj] for i, di, j, dj in taps], -1
            )
        return self.dense(windows) + self.bias[...]
