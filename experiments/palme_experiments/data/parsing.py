"""Lines and JSON from users' files, with errors that name the place."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import pydantic

from palme_encoders.errors import InputError

LONGEST_LINE = 1 << 20  # characters
Text = Annotated[str, pydantic.StringConstraints(pattern=r"\S")]


def validated[Parsed: pydantic.BaseModel](kind: type[Parsed], values: Any, origin: object) -> Parsed:
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        cause = "it is blank" if fault["type"] == "string_pattern_mismatch" else fault["msg"]
        raise InputError(f"{origin}: {'.'.join(map(str, fault['loc'])) or 'the record'}: {cause}") from None


def from_json(text: str | bytes, origin: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not JSON: {error}") from None


def lines(file: Path) -> Iterator[str]:
    """With their ends, each as a line feed."""
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as opened:
        for number, line in enumerate(iter(lambda: opened.readline(LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise InputError(f"{file}, line {number}, is longer than {LONGEST_LINE:,} characters.")
            try:  # here, since a strict decoder reads ahead and could not name the line
                line.encode()
            except UnicodeEncodeError:
                raise InputError(f"{file}, line {number}, is not UTF-8. Save the file as UTF-8.") from None
            yield line


def json_lines(file: Path) -> Iterator[tuple[str, Any]]:
    """Each line's value, after its origin."""
    for number, line in enumerate(lines(file), 1):
        if line.strip():
            yield (origin := f"{file}, line {number}"), from_json(line, origin)


def listed(folder: Path, *suffixes: str) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() in suffixes and not p.name.startswith("."))
