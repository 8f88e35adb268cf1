"""Published models: a folder with a JSON config, a tokenizer and safetensors weights."""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from palme.model import Model
from palme.network import ModelConfig, Network
from palme.tokenizer import Tokenizer
from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically

FORMAT_VERSION = 1
CONFIG, TOKENIZER, WEIGHTS = "config.json", "tokenizer.model", "model.safetensors"
BUNDLED = Path(__file__).parent / "bundled"


def save(model: Model, folder: str | Path, dtype: str = "float32", overwrite: bool = False) -> None:
    """Weights are stored as `dtype`; statistics stay float32."""
    folder = Path(folder)
    if not overwrite and any((folder / name).exists() for name in (CONFIG, TOKENIZER, WEIGHTS)):
        raise InputError(f"{folder} already holds a model. Choose another folder, or pass overwrite=True.")
    tensors = {
        name: np.asarray(variable[...]).astype(dtype if isinstance(variable, nnx.Param) else "float32")
        for name, variable in model.variables().items()
    }
    stored = _assemble(model.config, model.tokenizer, tensors, folder / WEIGHTS)
    config = {"format_version": FORMAT_VERSION, **model.config.model_dump()}
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / TOKENIZER, model.tokenizer.serialized)
    write_atomically(folder / WEIGHTS, safetensors.numpy.save(tensors, {"hash": stored.hash()}))
    write_atomically(folder / CONFIG, (json.dumps(config, indent=2) + "\n").encode())


def load(name: str | Path) -> Model:
    """A folder that `save` or `palme train` wrote, or else a bundled model of that name."""
    bundled = sorted(path.parent.name for path in BUNDLED.glob(f"*/{CONFIG}"))
    folder = Path(name).expanduser()
    if name in bundled and not (folder / CONFIG).exists():
        folder = BUNDLED / name
    if not folder.is_dir():
        raise InputError(f"{str(name)!r} is neither a folder nor a bundled model ({', '.join(bundled)}).")
    for file in (CONFIG, TOKENIZER, WEIGHTS):
        if not (folder / file).is_file():
            raise InputError(f"{folder} is not a whole model: it has no {file}.")
    config = _read_config(folder / CONFIG)
    tokenizer = read_tokenizer(folder / TOKENIZER)
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as weights:
            tensors = {name: weights.get_tensor(name) for name in weights.offset_keys()}
            stored_hash = (weights.metadata() or {}).get("hash")
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS} is damaged or cut short: {error}") from None
    model = _assemble(config, tokenizer, tensors, folder / WEIGHTS)
    if stored_hash not in (None, model.hash()):
        raise InputError(f"{folder} is damaged: {WEIGHTS} or {TOKENIZER} has changed since it was saved.")
    return model


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer(path.read_bytes())
    except RuntimeError:
        raise InputError(f"{path} is damaged: it is not a SentencePiece model.") from None


def _read_config(path: Path) -> ModelConfig:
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
    return ModelConfig.read(values, path)


def _assemble(config: ModelConfig, tokenizer: Tokenizer, tensors: dict[str, np.ndarray], path: Path) -> Model:
    model = Model(config, tokenizer, nnx.eval_shape(lambda: Network(config, nnx.Rngs(0))))
    variables = model.variables()
    if missing := variables.keys() - tensors.keys():
        raise InputError(f"{path} lacks the tensor(s) {', '.join(sorted(missing)[:5])}.")
    if unknown := tensors.keys() - variables.keys():
        raise InputError(
            f"{path} has tensor(s) that {CONFIG} does not describe: {', '.join(sorted(unknown)[:5])}."
        )
    for name, variable in variables.items():
        tensor = tensors[name].astype(np.float32)
        if tensor.shape != variable.shape:
            raise InputError(f"{path}: {name} has shape {tensor.shape}, but {CONFIG} needs {variable.shape}.")
        if not np.isfinite(tensor).all():
            raise InputError(f"{path}: {name} holds NaN or infinity.")
        variable.set_value(jnp.asarray(tensor))
    return model
