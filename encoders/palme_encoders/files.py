"""Files that training and reports share. They live in the lowest package so that reports need no JAX."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

METRICS = "metrics.jsonl"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to. A kill or a full disk leaves the old file whole, and two writers do not mix."""
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
