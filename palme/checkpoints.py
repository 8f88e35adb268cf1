"""Saving and loading models."""

from pathlib import Path

import jax.numpy as jnp
from flax import nnx

from palme import storage
from palme.model import Model
from palme.network import ModelConfig, Network
from palme.precision import fastest_dtype
from palme.published import configs
from palme.published.files import Files, is_hub_id
from palme.published.tokenizer import PublishedTokenizer
from palme.published.weights import base_weights, held_as
from palme.storage import CONFIG, TOKENIZER, WEIGHTS
from palme_encoders import osrt
from palme_encoders.errors import InputError
from palme_encoders.osrt.network import Osrt, OsrtConfig
from palme_encoders.tower import TowerConfig

BUNDLED = Path(__file__).parent / "bundled"
_DTYPES = ("float32", "bfloat16")


def save(model: Model, folder: str | Path, dtype: str = "float32", overwrite: bool = False) -> None:
    """Weights are stored as `dtype`; statistics stay float32. What a published base holds is left out."""
    folder = Path(folder)
    if not overwrite and any((folder / name).exists() for name in (CONFIG, TOKENIZER, WEIGHTS)):
        raise InputError(f"{folder} already holds a model. Choose another folder, or pass overwrite=True.")
    if any(Path(base.name) == folder.resolve() for base in model.config.bases):
        raise InputError(f"{folder} is this model's base, which it still needs. Choose another folder.")
    storage.write(folder, model.config, model.own_tokenizer, model.own_variables(), dtype)


def load(name: str | Path, dtype: str | None = None) -> Model:
    """A folder, ours or in transformers' form; or else a bundled model, or a Hugging Face id.

    `dtype` is that of matrix products. By default it is bfloat16 for published weights where the machine
    has instructions for it, and otherwise float32.
    """
    if dtype not in (None, *_DTYPES):
        raise InputError(f"The dtype must be {' or '.join(_DTYPES)}, not {dtype!r}.")
    folder = None if is_hub_id(name) else storage.find(name, BUNDLED, "model", (CONFIG,))
    if folder is None or "model_type" in (files := Files.find(folder)).json(CONFIG):
        config = configs.model_config(Files.find(name) if folder is None else files)
        return assemble(config, None, dtype)
    return assemble(storage.read_config(folder / CONFIG, ModelConfig), folder, dtype)


def assemble(config: ModelConfig, folder: Path | None, dtype: str | None) -> Model:
    """The model whose own weights are in `folder`, and whose others are in its bases."""
    dtype = dtype or (fastest_dtype() if config.bases else "float32")
    network = nnx.eval_shape(lambda: Network(config, nnx.Rngs(0), dtype))
    variables, own_tokenizer = storage.variables(network), None
    if folder and not config.base:
        own_tokenizer = storage.read_tokenizer(folder / TOKENIZER)
    tokenizer = own_tokenizer or PublishedTokenizer(Files.of(config.base))  # type: ignore[arg-type]
    with storage.stored_tensors(folder, own_tokenizer) as own:
        published = base_weights(config, {name: v.shape for name, v in variables.items()}, dtype, own)
        for name, value in published.items():
            variables.pop(name).set_value(value)
        storage.fill(variables, own, folder)
    for name, variable in variables.items():
        if held_as(name, dtype) != "float32" and isinstance(variable, nnx.Param):
            variable.set_value(jnp.asarray(own[name].astype(dtype)))
    return Model(config, tokenizer, network, published)


def tower(name: str | Path, merge: int = 1) -> TowerConfig:
    """A published vision tower as an encoder for any model. `merge` × `merge` patches become one token."""
    return configs.tower_config(Files.find(name), merge)


def load_osrt(name: str | Path = "osrt") -> Osrt:
    """A folder that `palme train osrt` wrote, or else the bundled weights."""
    folder = storage.find(name, osrt.BUNDLED, "OSRT", (CONFIG, WEIGHTS))
    return storage.read_module(folder, OsrtConfig, Osrt)[1]
