"""Published weights: a folder with a JSON config, safetensors, and a tokenizer if they read text."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from palme.tokenizer import Tokenizer
from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically
from palme_encoders.settings import Settings

FORMAT_VERSION = 1
CONFIG, TOKENIZER, WEIGHTS = "config.json", "tokenizer.model", "model.safetensors"


def variables(module: nnx.Module) -> dict[str, nnx.Variable]:
    """Every weight and statistic, by a name such as `decoder.blocks.0.input.kernel`."""
    return {".".join(map(str, path)): variable for path, variable in nnx.to_flat_state(nnx.variables(module))}


def weights_hash(tokenizer: Tokenizer | None, tensors: Mapping[str, Any], besides: str = "") -> str:
    digest = hashlib.sha256((tokenizer.serialized if tokenizer else b"") + besides.encode())
    for _, tensor in sorted(tensors.items()):
        digest.update(np.asarray(tensor[...], np.float32).tobytes())
    return digest.hexdigest()[:16]


def write(
    folder: Path,
    config: Settings,
    tokenizer: Tokenizer | None,
    stored: Mapping[str, nnx.Variable],
    dtype: str,
) -> None:
    """Weights are stored as `dtype`; statistics stay float32."""
    tensors = {
        name: np.asarray(variable[...]).astype(dtype if isinstance(variable, nnx.Param) else "float32")
        for name, variable in stored.items()
    }
    _check_finite(tensors, folder / WEIGHTS)
    values = {"format_version": FORMAT_VERSION, **config.model_dump()}
    folder.mkdir(parents=True, exist_ok=True)
    if tokenizer:
        write_atomically(folder / TOKENIZER, tokenizer.serialized)
    write_atomically(
        folder / WEIGHTS, safetensors.numpy.save(tensors, {"hash": weights_hash(tokenizer, tensors)})
    )
    write_atomically(folder / CONFIG, (json.dumps(values, indent=2) + "\n").encode())


def find(
    name: str | Path, bundled: Path, kind: str, files: tuple[str, ...] = (CONFIG, TOKENIZER, WEIGHTS)
) -> Path:
    """The folder `name`, or else the one of that name in `bundled`."""
    names = sorted(path.parent.name for path in bundled.glob(f"*/{CONFIG}"))
    folder = Path(name).expanduser()
    if name in names and not (folder / CONFIG).exists():
        folder = bundled / name
    if not folder.is_dir():
        raise InputError(f"{str(name)!r} is neither a folder nor a bundled {kind} ({', '.join(names)}).")
    for file in files:
        if not (folder / file).is_file():
            raise InputError(f"{folder} is not a whole {kind}: it has no {file}.")
    return folder


def read[Config: Settings, Module: nnx.Module](
    folder: Path, config_type: type[Config], build: Callable[[Config, nnx.Rngs], Module]
) -> tuple[Config, Tokenizer, Module]:
    tokenizer = read_tokenizer(folder / TOKENIZER)
    config, module = read_module(folder, config_type, build, tokenizer)
    return config, tokenizer, module


def read_module[Config: Settings, Module: nnx.Module](
    folder: Path,
    config_type: type[Config],
    build: Callable[[Config, nnx.Rngs], Module],
    tokenizer: Tokenizer | None = None,
) -> tuple[Config, Module]:
    config = read_config(folder / CONFIG, config_type)
    module = nnx.eval_shape(lambda: build(config, nnx.Rngs(0)))
    with stored_tensors(folder, tokenizer) as tensors:
        fill(variables(module), tensors, folder)
    return config, module


@contextlib.contextmanager
def stored_tensors(folder: Path | None, tokenizer: Tokenizer | None) -> Iterator[dict[str, np.ndarray]]:
    """Their hash is checked last, since a fault that is found before it has a more exact message."""
    if folder is None:
        yield {}
        return
    try:
        with safetensors.safe_open(_present(folder / WEIGHTS), "numpy") as weights:
            tensors = {name: weights.get_tensor(name).astype(np.float32) for name in weights.offset_keys()}
            stored_hash = (weights.metadata() or {}).get("hash")
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS} is damaged or cut short: {error}") from None
    yield tensors
    if stored_hash not in (None, weights_hash(tokenizer, tensors)):
        raise InputError(f"{folder} is damaged: {WEIGHTS} or {TOKENIZER} has changed since it was saved.")


def _present(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path.parent} is not a whole model: it has no {path.name}.")
    return path


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer(_present(path).read_bytes())
    except RuntimeError:
        raise InputError(f"{path} is damaged: it is not a SentencePiece model.") from None


def read_config[Config: Settings](path: Path, config_type: type[Config]) -> Config:
    try:
        values = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    version = values.pop("format_version", None)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this palme reads version {FORMAT_VERSION}. "
            "If a newer palme wrote it, upgrade."
        )
    return config_type.read(values, path)


def _check_finite(tensors: Mapping[str, np.ndarray], path: Path) -> None:
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise InputError(f"{path}: {name} holds NaN or infinity.")


def fill(empty: Mapping[str, nnx.Variable], tensors: Mapping[str, np.ndarray], folder: Path | None) -> None:
    path = (folder or Path()) / WEIGHTS
    if missing := empty.keys() - tensors.keys():
        raise InputError(f"{path} lacks the tensor(s) {', '.join(sorted(missing)[:5])}.")
    if unknown := tensors.keys() - empty.keys():
        raise InputError(
            f"{path} has tensor(s) that {CONFIG} does not describe: {', '.join(sorted(unknown)[:5])}."
        )
    _check_finite(tensors, path)
    for name, variable in empty.items():
        if (shape := tensors[name].shape) != variable.shape:
            raise InputError(f"{path}: {name} has shape {shape}, but {CONFIG} needs {variable.shape}.")
        variable.set_value(jnp.asarray(tensors[name]))
