"""Tables from our weights' names to the published ones."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from palme.network import ModelConfig
from palme.published.configs import PAIR
from palme.published.files import CONFIG, Files
from palme_encoders.errors import InputError
from palme_encoders.tower import TowerConfig

# Several published tensors side by side make one of ours. # is a block's number. Where a name is a layer's,
# its `kernel` or `scale` is the published `weight`.
_LLAMA = {
    "embedding": "embed_tokens.weight",
    "norm": "norm",
    "blocks.#.norm": "layers.#.input_layernorm",
    "blocks.#.input": "layers.#.self_attn.q_proj layers.#.self_attn.k_proj layers.#.self_attn.v_proj",
    "blocks.#.attention_output": "layers.#.self_attn.o_proj",
    "blocks.#.mlp_norm": "layers.#.post_attention_layernorm",
    "blocks.#.mlp_input": "layers.#.mlp.gate_proj layers.#.mlp.up_proj",
    "blocks.#.mlp_output": "layers.#.mlp.down_proj",
}
_SIGLIP = {
    "patches": "embeddings.patch_embedding",
    "positions": "embeddings.position_embedding.weight",
    "norm": "post_layernorm",
    "blocks.#.norm": "encoder.layers.#.layer_norm1",
    "blocks.#.input": " ".join(f"encoder.layers.#.self_attn.{part}_proj" for part in "qkv"),
    "blocks.#.attention_output": "encoder.layers.#.self_attn.out_proj",
    "blocks.#.mlp_norm": "encoder.layers.#.layer_norm2",
    "blocks.#.mlp_input": "encoder.layers.#.mlp.fc1",
    "blocks.#.mlp_output": "encoder.layers.#.mlp.fc2",
}
_VIT = {
    "patches": "embeddings.patch_embeddings.projection",
    "positions": "embeddings.position_embeddings",
    "class_token": "embeddings.cls_token",
    "norm": "layernorm",
    "blocks.#.norm": "encoder.layer.#.layernorm_before",
    "blocks.#.input": " ".join(f"encoder.layer.#.attention.attention.{p}" for p in ("query", "key", "value")),
    "blocks.#.attention_output": "encoder.layer.#.attention.output.dense",
    "blocks.#.mlp_norm": "encoder.layer.#.layernorm_after",
    "blocks.#.mlp_input": "encoder.layer.#.intermediate.dense",
    "blocks.#.mlp_output": "encoder.layer.#.output.dense",
}
_DINOV2 = _VIT | {
    "blocks.#.norm": "encoder.layer.#.norm1",
    "blocks.#.attention_scale": "encoder.layer.#.layer_scale1.lambda1",
    "blocks.#.mlp_norm": "encoder.layer.#.norm2",
    "blocks.#.mlp_input": "encoder.layer.#.mlp.fc1",
    "blocks.#.mlp_output": "encoder.layer.#.mlp.fc2",
    "blocks.#.mlp_scale": "encoder.layer.#.layer_scale2.lambda1",
}
_TOWERS = {"vit": _VIT, "dinov2": _DINOV2, "siglip": _SIGLIP, "siglip_vision_model": _SIGLIP, PAIR: _SIGLIP}
_UNPREFIXED = {
    "decoder.unembedding": "lm_head.weight",
    "projector.kernel": "model.connector.modality_projection.proj.weight",
}
_BLOCK = re.compile(r"(?<=blocks\.)\d+")
_INFINITY = 0x7F80  # in bfloat16; NaNs lie above it
_CUBIC = -0.75  # PyTorch's bicubic filter; JAX's and Pillow's have -0.5


def _named(files: Files, table: Mapping[str, str], part: str, ours: list[str]) -> dict[str, list[str]]:
    """The published names behind each of `ours` that is in the part."""
    anchor = next(iter(table.values()))
    # A checkpoint with a task's head, or with a second network, puts a prefix before every name.
    prefix = next((n.partition(anchor)[0] for n in sorted(files.tensor_names()) if anchor in n), "")
    names = {}
    for name in ours:
        if name.startswith(part) and ".lora." not in name and name not in _UNPREFIXED:
            number = "".join(_BLOCK.findall(name))
            key = _BLOCK.sub("#", name.removeprefix(part))
            layer, _, leaf = key.rpartition(".")
            suffix = "" if key in table else ".bias" if leaf == "bias" else ".weight"
            names[name] = [
                prefix + n.replace("#", number) + suffix for n in table[layer if suffix else key].split()
            ]
    blocks = prefix + table["blocks.#.norm"].partition("#")[0]
    used = {name for group in names.values() for name in group}
    if left := sorted(n for n in files.tensor_names() - used if n.startswith(blocks) and "inv_freq" not in n):
        raise InputError(
            f"{files.name} has tensor(s) that {CONFIG} does not describe: {', '.join(left[:5])}."
        )
    return names


def published_names(config: ModelConfig, ours: list[str]) -> Iterator[tuple[Files, dict[str, list[str]]]]:
    """For each base of the model, the published names behind those of `ours` that it holds."""
    files_of = functools.cache(Files.of)
    if config.base:
        files = files_of(config.base)
        head = {name: [_UNPREFIXED[name]] for name in ours if name in _UNPREFIXED}
        yield files, _named(files, _LLAMA, "decoder.", ours) | head
    for name, tower in config.encoders.items():
        if isinstance(tower, TowerConfig):
            files, part = files_of(tower.base), f"encoders.{name}."
            names = _named(files, _TOWERS[files.json(CONFIG)["model_type"]], f"{part}trunk.", ours)
            projector = {f"{part}projector.kernel": [_UNPREFIXED["projector.kernel"]]}
            yield files, names | (projector if tower.aligned else {})


def base_weights(
    config: ModelConfig, shapes: Mapping[str, tuple[int, ...]], dtype: str, without: Mapping[str, Any]
) -> dict[str, Array]:
    """What the model's bases hold of `shapes`, in our layout and with the matrices in `dtype`."""
    weights = {}
    for files, names in published_names(config, list(shapes)):
        for name in (name for name in names if name not in without):
            parts, shape = [files.tensor(theirs) for theirs in names[name]], shapes[name]
            if name.endswith("positions"):
                parts = [_resampled(parts[0].reshape(-1, parts[0].shape[-1]), shape[0])]
            try:
                arranged = _arranged(parts, name.endswith("kernel"))
            except ValueError, TypeError:  # the parts do not fit side by side
                arranged = np.zeros(())
            if arranged.shape != shape:
                found = ", ".join(f"{n} has shape {p.shape}" for n, p in zip(names[name], parts, strict=True))
                raise InputError(f"{files.name}: {found}, which does not fit {CONFIG}.")
            if not all(map(_is_finite, parts)):
                raise InputError(f"{files.name}: {' or '.join(names[name])} holds NaN or infinity.")
            weights[name] = jax.device_put(arranged.astype(held_as(name, dtype), copy=False))
    return weights


def held_as(name: str, dtype: str) -> str:
    return dtype if name.endswith(("kernel", "embedding")) else "float32"


def _arranged(parts: list[np.ndarray], is_kernel: bool) -> np.ndarray:
    if not is_kernel:
        return (np.concatenate(parts) if parts[1:] else parts[0]).squeeze()
    # PyTorch has outputs first, and a convolution's channels before its rows and columns.
    bits = [np.moveaxis(_bits(part), 1, -1).reshape(len(part), -1) for part in parts]
    return np.ascontiguousarray(np.concatenate(bits, casting="no").T).view(parts[0].dtype)


def _bits(array: np.ndarray) -> np.ndarray:
    """NumPy handles bfloat16 one number at a time, and integers many times faster."""
    return array.view(np.uint16) if array.dtype == jnp.bfloat16 else array


def _is_finite(array: np.ndarray) -> bool:
    if array.dtype != jnp.bfloat16:
        return bool(np.isfinite(array.sum(dtype=np.float64)))
    return bool(array.view(np.int16).max() < _INFINITY and _bits(array).max() < 0x8000 + _INFINITY)


def _resampled(positions: np.ndarray, count: int) -> np.ndarray:
    """A class token's position, then those of a square of patches, for a square of another size."""
    old, new = round((len(positions) - 1) ** 0.5), round((count - 1) ** 0.5)
    if len(positions) == count or (len(positions), count) != (1 + old**2, 1 + new**2):
        return positions
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    gap = np.abs(centres - taps)
    near, far = ((_CUBIC + 2) * gap - _CUBIC - 3) * gap**2 + 1, _CUBIC * (((gap - 5) * gap + 8) * gap - 4)
    mix = np.einsum(
        "nt,nto->no", np.where(gap <= 1, near, far), np.eye(old)[taps.clip(0, old - 1).astype(int)]
    )
    square = positions[1:].astype(np.float32).reshape(old, old, -1)
    resampled = np.einsum("ai,bj,ijw->abw", mix, mix, square, optimize=True)
    return np.vstack([positions[:1].astype(np.float32), resampled.reshape(new**2, -1)])
