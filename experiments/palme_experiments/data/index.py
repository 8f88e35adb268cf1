"""A dataset's records on disk, so that any one can be read at once and memory holds none."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path

import filelock

from palme_encoders.files import replacing
from palme_experiments.data.records import Record


def made_once(folder: Path, files: Iterable[Path], settings: object, make: Callable[[Path], None]) -> Path:
    """The file that `make` wrote from these contents and settings. Of several hosts, one writes it."""
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        with file.open("rb") as opened:
            digest.update(bytes(file.absolute()) + hashlib.file_digest(opened, "sha256").digest())
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / digest.hexdigest()[:32]
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with replacing(path) as partial:
                make(partial)
    return path


def write_index(path: Path, records: Iterable[Record], tokens: Callable[[Record], int]) -> None:
    """`tokens` measures a record's text."""
    with contextlib.closing(sqlite3.connect(path)) as index, index:
        index.execute("PRAGMA journal_mode = OFF")
        index.execute("CREATE TABLE records (images INTEGER, tokens INTEGER, record TEXT)")
        rows = ((len(record.images), tokens(record), record.model_dump_json()) for record in records)
        index.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
        index.execute("CREATE TABLE longest AS SELECT record, max(tokens) FROM records GROUP BY images")


class Index:
    def __init__(self, path: Path) -> None:
        self._index = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
        self.size: int = self._index.execute("SELECT max(rowid) FROM records").fetchone()[0] or 0

    def __getitem__(self, number: int) -> Record:
        (text,) = self._index.execute("SELECT record FROM records WHERE rowid = ?", (number + 1,)).fetchone()
        return Record.model_validate_json(text)

    def longest(self) -> list[Record]:
        """For each number of images, the record with the most text."""
        return [Record.model_validate_json(text) for text, _ in self._index.execute("SELECT * FROM longest")]
