"""Images, questions and answers in JSON Lines or CSV."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic
from PIL import Image

from palme_encoders.errors import InputError
from palme_experiments.data.parsing import Text, json_lines, lines, validated
from palme_experiments.data.records import Asked, Record, Still
from palme_policies.prompts import CONCLUSION

SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv")
_SEPARATORS, _HEADER_WITHIN = ",;\t|", 20  # lines
_IMAGE = re.compile(r"images?[ _]?\d*")
Fields = list[tuple[str, Any]]


class _Line(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    question: Text
    answer: Text
    reasoning: str | None = None
    images: list[Text]


def _name(key: str) -> str:
    return key.strip().casefold()


def _header(file: Path) -> tuple[int, str, list[str]]:
    """Its line, the separator and the columns. Titles may stand above it."""
    for number, line in enumerate(itertools.islice(lines(file), _HEADER_WITHIN), 1):
        for separator in _SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if {"question", "answer"} <= set(map(_name, names)):
                return number, separator, names
    raise InputError(f"{file} has no header with the columns question and answer in its first lines.")


def _csv_rows(file: Path) -> Iterator[tuple[str, Fields]]:
    above, line = 0, 1
    try:
        above, separator, names = _header(file)
        below = itertools.islice(lines(file), above, None)
        reader = csv.reader(below, delimiter=separator, skipinitialspace=True, strict=True)
        for cells in reader:
            origin, line = f"{file}, line {above + line}", reader.line_num + 1
            if any(map(str.strip, cells[len(names) :])):
                raise InputError(
                    f"{origin} has {len(cells)} cells under {len(names)} columns. "
                    f"Put quotes around text that holds {separator!r}."
                )
            if any(map(str.strip, cells)):
                yield origin, list(zip(names, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{file}, line {above + line}, is not CSV: {error}") from None


def _json_rows(file: Path) -> Iterator[tuple[str, Fields]]:
    for origin, values in json_lines(file):
        if not isinstance(values, dict):
            raise InputError(f"{origin} must be one JSON object, with a question and an answer.")
        yield origin, list(values.items())


def _record(file: Path, origin: str, fields: Fields) -> Record:
    values: dict[str, Any] = {"images": []}
    for key, value in fields:
        name = _name(key)
        if _IMAGE.fullmatch(name):
            given = value if isinstance(value, list) else [value]
            values["images"] += [path for path in given if path is not None and str(path).strip()]
        elif name in values and name in _Line.model_fields:
            raise InputError(f"{origin} has {name} twice.")
        else:
            values[name] = value
    line = validated(_Line, values, origin)
    for name in () if line.images else values.keys() - _Line.model_fields.keys():
        if Path(str(values[name]).strip(" '[]")).suffix.lower() in Image.registered_extensions():
            raise InputError(f"{origin} has an image under {name!r}. Rename that to image.")
    paths = [file.parent / name.replace("\\", "/") for name in line.images]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{origin} names the image {path}, which does not exist.")
    answer = f"{line.reasoning}{CONCLUSION} {line.answer}" if line.reasoning else line.answer
    images = [Still(path=path.absolute()) for path in paths]
    return Record(origin=origin, images=images, asked=[Asked(line.question, answer)])


def read_table(file: Path) -> Iterator[Record]:
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"The name of {file} must end in one of {', '.join(SUFFIXES)}.")
    rows = _csv_rows if file.suffix.lower().endswith("sv") else _json_rows
    return (_record(file, origin, fields) for origin, fields in rows(file))
