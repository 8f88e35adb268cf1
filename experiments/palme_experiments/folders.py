"""Output folders: one job each, resumable, and never overwritten by another."""

import contextlib
import itertools
import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically

_LOCK = ".lock"


def new_folder(label: str) -> Path:
    """An empty folder under ./runs that no other command has."""
    stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    for count in itertools.count(1):
        folder = Path("runs", stem if count == 1 else f"{stem}-{count}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def _differences(old: Any, new: Any, path: str = "") -> list[str]:
    """A key that only one side has counts as off, so a later release can add an optional setting."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        keys = sorted(old.keys() | new.keys())
        return [found for key in keys for found in _differences(old.get(key), new.get(key), f"{path}.{key}")]
    return [] if old == new or not (old or new) else [f"{path[1:]} was {old!r}, now {new!r}"]


@contextlib.contextmanager
def claim(folder: Path, name: str, job: Mapping[str, Any], progress: str, host: int = 0) -> Iterator[None]:
    """Holds `folder` for the job, which the file `name` describes.

    The folder must be new, or hold the same job, or hold one that saved nothing (no match for `progress`).
    Each `host` that shares the job holds it once.
    """
    description, job = folder / name, json.loads(json.dumps(job))
    # Before the description is read, since another host may be writing it now.
    occupied = any(not path.name.startswith((_LOCK, f"{name}.")) for path in folder.glob("*"))
    try:
        earlier = dict(json.loads(description.read_bytes())) if description.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{description} is damaged: {error}") from None
    is_ours = {key for key, value in job.items() if value} <= earlier.keys() <= job.keys()
    if not is_ours and occupied:
        raise InputError(f"{folder} holds other files, and nothing is overwritten. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / f"{_LOCK}{host or ''}", blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by a command that is still running.") from None
    with lock:
        if (changed := _differences(earlier, job)) and any(folder.glob(progress)):
            raise InputError(
                f"{folder} holds a different run ({'; '.join(changed[:3])}), and nothing is overwritten. "
                "Choose a new folder."
            )
        write_atomically(description, (json.dumps(job, indent=2) + "\n").encode())
        yield
