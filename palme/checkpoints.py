"""Saving and loading models."""

from pathlib import Path

from palme import storage
from palme.model import Model
from palme.network import ModelConfig, Network
from palme.storage import CONFIG, TOKENIZER, WEIGHTS
from palme_encoders import osrt
from palme_encoders.errors import InputError
from palme_encoders.osrt.network import Osrt, OsrtConfig

BUNDLED = Path(__file__).parent / "bundled"


def save(model: Model, folder: str | Path, dtype: str = "float32", overwrite: bool = False) -> None:
    """Weights are stored as `dtype`; statistics stay float32."""
    folder = Path(folder)
    if not overwrite and any((folder / name).exists() for name in (CONFIG, TOKENIZER, WEIGHTS)):
        raise InputError(f"{folder} already holds a model. Choose another folder, or pass overwrite=True.")
    storage.write(folder, model.config, model.tokenizer, model.network, dtype)


def load(name: str | Path) -> Model:
    """A folder that `save` or `palme train` wrote, or else a bundled model of that name."""
    return Model(*storage.read(storage.find(name, BUNDLED, "model"), ModelConfig, Network))


def load_osrt(name: str | Path = "osrt") -> Osrt:
    """A folder that `palme train osrt` wrote, or else the bundled weights."""
    folder = storage.find(name, osrt.BUNDLED, "OSRT", (CONFIG, WEIGHTS))
    return storage.read_module(folder, OsrtConfig, Osrt)[1]
