"""A tower's features, computed apart from the rest: a square at a time, and only once if it is frozen."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from palme import storage
from palme.network import Network
from palme.sentences import Row
from palme_encoders.files import write_atomically
from palme_encoders.tower import Tower, Trunk

Features = Mapping[str, Callable[[np.ndarray], np.ndarray]]  # encoder name -> its trunk


def towers(network: Network) -> dict[str, Tower]:
    return {name: encoder for name, encoder in network.encoders.items() if isinstance(encoder, Tower)}


def with_features(row: Row, features: Features) -> Row:
    observations = [
        item._replace(prepared=features[item.encoder](item.prepared)) if item.encoder in features else item
        for item in row.observations
    ]
    return replace(row, observations=observations)


class StoredFeatures:
    """A frozen trunk that keeps each square's features in a file, named by its weights and the pixels."""

    def __init__(self, trunk: Trunk, folder: Path) -> None:
        self._compute, self._dtype, self._width = (
            trunk.staged(),
            trunk.patches.compute_dtype,
            trunk.config.width,
        )
        self._folder = folder / storage.weights_hash(None, storage.variables(trunk), self._dtype)
        self._folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        path = self._folder / hashlib.sha256(pixels.tobytes()).hexdigest()[:32]
        if not path.exists():
            write_atomically(path, self._compute(pixels).tobytes())
        return np.fromfile(path, self._dtype).reshape(-1, self._width)
