"""Files that training and reports share. They live in the lowest package so that reports need no JAX."""

import os
from pathlib import Path

METRICS = "metrics.jsonl"


def write_atomically(path: Path, content: bytes) -> None:
    """A kill or a full disk leaves the old file whole."""
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
