"""A published model's files: in a folder, or on the Hugging Face Hub."""

import functools
import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
lazy import huggingface_hub as hub
lazy from huggingface_hub import errors

from palme_encoders.errors import InputError
from palme_encoders.tower import Base

CONFIG, _WEIGHTS, _INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?")


def is_hub_id(name: str | Path) -> bool:
    """`owner/name` or `owner/name@revision`, unless `owner` is a folder here: then it is a mistyped path."""
    return isinstance(name, str) and bool(_HUB_ID.fullmatch(name)) and not Path(name.split("/")[0]).exists()


class Files:
    def __init__(self, name: str, folder: Path | None, commit: str | None) -> None:
        self.name, self._folder, self._commit = name, folder, commit

    @classmethod
    def find(cls, name: str | Path) -> Files:
        if is_hub_id(name):
            repository, _, revision = str(name).partition("@")
            # Every other file then comes from the commit that this one did.
            return cls(repository, None, cls(repository, None, revision or None).path(CONFIG).parent.name)
        folder = Path(name).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(f"{str(name)!r} is neither a folder nor a Hugging Face id (owner/name).")
        return cls(str(folder), folder, None)

    @classmethod
    def of(cls, base: Base) -> Files:
        if not Path(base.name).is_absolute():
            return cls(base.name, None, base.revision)
        if not Path(base.name).is_dir():
            raise InputError(f"This model's base, the folder {base.name}, is missing.")
        files = cls.find(Path(base.name))
        if files.base != base:
            raise InputError(f"This model's base, the folder {base.name}, has changed since it was used.")
        return files

    @functools.cached_property
    def base(self) -> Base:
        if self._commit:
            return Base(name=self.name, revision=self._commit)
        digest = hashlib.sha256()
        for path in sorted({*self._shards.values(), *Path(self.name).glob("tokenizer.json")}):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return Base(name=self.name, revision=digest.hexdigest()[:16])

    def optional(self, file: str) -> Path | None:
        if self._folder:
            return self._folder / file if (self._folder / file).is_file() else None
        return _download(self.name, self._commit, file)

    def path(self, file: str) -> Path:
        if not (path := self.optional(file)):
            raise InputError(f"{self.name} is not a whole model: it has no {file}.")
        return path

    def json(self, file: str, required: bool = True) -> dict[str, Any]:
        path = self.path(file) if required else self.optional(file)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None

    def tensor_names(self) -> set[str]:
        return set(self._shards)

    def tensor(self, name: str) -> np.ndarray:
        if name not in self._shards:
            raise InputError(f"{self.name} lacks the tensor {name}.")
        with _open(self._shards[name]) as shard:  # anew each time, or every page read would stay in memory
            return shard.get_tensor(name)

    @functools.cached_property
    def _shards(self) -> dict[str, Path]:
        index = {} if self.optional(_WEIGHTS) else self.json(_INDEX, required=False)
        paths = [self.path(Path(file).name) for file in set(index.get("weight_map", {"": _WEIGHTS}).values())]
        return {name: path for path in paths for name in _open(path).offset_keys()}


def _open(path: Path) -> Any:
    try:
        return safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None


def _download(repository: str, revision: str | None, file: str) -> Path | None:
    """From the Hub's own cache, which needs no network once it holds a commit's file or knows it absent."""
    is_commit = re.fullmatch("[0-9a-f]{40}", revision or "")
    if is_commit and (cached := hub.try_to_load_from_cache(repository, file, revision=revision)):
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled:
        raise InputError(
            f"{repository} must be downloaded once ({file}), and the Hugging Face Hub is out of reach "
            "or refuses it. Check the name and the connection, and unset HF_HUB_OFFLINE."
        ) from None
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise InputError(
            f"{repository!r} is no folder here, and the Hugging Face Hub does not give it: "
            + str(error).strip().splitlines()[0]
        ) from None
