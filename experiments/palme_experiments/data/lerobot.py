"""Reads LeRobot datasets, versions 2.0, 2.1 and 3.0, an episode at a time."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pydantic
from pyarrow import parquet

from palme_encoders.errors import InputError
from palme_experiments.data.parsing import from_json, json_lines, validated
from palme_experiments.data.records import Still

INFO, LANGUAGE = "meta/info.json", "language_persistent"
_ALWAYS = ("episode_index", "frame_index", "timestamp", "task_index")
_SLACK = 1e-4  # seconds; LeRobot's own tolerance
Row = dict[str, Any]


class _Feature(pydantic.BaseModel):
    dtype: str


class _Info(pydantic.BaseModel):
    codebase_version: Literal["v2.0", "v2.1", "v3.0"]
    features: dict[str, _Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: pydantic.PositiveInt = 1000
    total_episodes: int


class Frame(NamedTuple):
    origin: str
    images: list[Still]
    task: str
    subtask: str | None
    begins: bool  # its subtask starts here, though the one before may have the same words
    columns: Row


def _rows(file: Path, columns: Sequence[str] | None = None) -> Iterator[Row]:
    with parquet.ParquetFile(file) as opened:
        for batch in opened.iter_batches(256, columns=columns):
            yield from batch.to_pylist()


def _texts(file: Path, kind: str) -> dict[int, str]:
    """The text is a pandas index, which has no name in older files."""
    return {row[f"{kind}_index"]: row.get(kind) or row["__index_level_0__"] for row in _rows(file)}


class LeRobotDataset:
    def __init__(self, folder: Path) -> None:
        if not (info := folder / INFO).is_file():
            raise InputError(f"{folder} is no LeRobot dataset: it lacks {INFO}.")
        self.folder, self._info = folder, validated(_Info, from_json(info.read_bytes(), info), info)
        self.cameras = [
            name for name, kind in self._info.features.items() if kind.dtype in ("video", "image")
        ]
        self._is_old = self._info.codebase_version < "v3"

    def episodes(self, cameras: Sequence[str], columns: Sequence[str] = ()) -> Iterator[list[Frame]]:
        if unknown := set(cameras) - set(self.cameras):
            raise InputError(
                f"{self.folder} has no camera {unknown.pop()}. It has {', '.join(self.cameras)}."
            )
        try:
            yield from self._episodes(cameras, columns)
        except (KeyError, TypeError, pa.ArrowException) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"The dataset {self.folder} is damaged: {cause}.") from None

    def _episodes(self, cameras: Sequence[str], columns: Sequence[str]) -> Iterator[list[Frame]]:
        features, meta, count = self._info.features, self.folder / "meta", 0
        if self._is_old:
            tasks = {row["task_index"]: row["task"] for _, row in json_lines(meta / "tasks.jsonl")}
        else:
            tasks = _texts(meta / "tasks.parquet", "task")
        subtasks = _texts(meta / "subtasks.parquet", "subtask") if "subtask_index" in features else {}
        stored = [camera for camera in cameras if features[camera].dtype == "image"]
        wanted = [*_ALWAYS, *stored, *(features.keys() & {"subtask_index", LANGUAGE}), *columns]
        for file, listed in itertools.groupby(self._listed(), lambda e: self._file(self._info.data_path, e)):
            expected = {episode["episode_index"]: episode for episode in listed}
            by_episode = operator.itemgetter("episode_index")
            for number, group in itertools.groupby(_rows(file, list(dict.fromkeys(wanted))), by_episode):
                rows, episode = list(group), expected.pop(number, {"length": 0})
                if len(rows) != episode["length"]:
                    raise InputError(
                        f"{file} has {len(rows)} frames of episode {number}, not {episode['length']}."
                    )
                active = [(None, None), *(_subtask(row, subtasks) for row in rows)]
                count += 1
                yield [
                    Frame(
                        f"{file}, episode {number}, frame {row['frame_index']}",
                        [self._still(file, episode, row, camera) for camera in cameras],
                        tasks[row["task_index"]],
                        now[0],
                        now != before,
                        row,
                    )
                    for row, (before, now) in zip(rows, itertools.pairwise(active), strict=True)
                ]
            if expected:
                raise InputError(f"{file} lacks episode {min(expected)}.")
        if count != self._info.total_episodes:
            raise InputError(f"{meta} lists {count} of the dataset's {self._info.total_episodes} episodes.")

    def _listed(self) -> Iterator[Row]:
        if self._is_old:
            yield from (episode for _, episode in json_lines(self.folder / "meta/episodes.jsonl"))
        for file in () if self._is_old else sorted(self.folder.glob("meta/episodes/*/*.parquet")):
            yield from _rows(file, [n for n in parquet.read_schema(file).names if not n.startswith("stats/")])

    def _file(self, template: str | None, episode: Row, camera: str = "") -> Path:
        number, part = episode["episode_index"], f"videos/{camera}" if camera else "data"
        if self._is_old:
            places = {"episode_index": number, "episode_chunk": number // self._info.chunks_size}
        else:
            places = {name: episode[f"{part}/{name}"] for name in ("chunk_index", "file_index")}
        path = self.folder / (template or "").format(video_key=camera, **places)
        if not path.is_file():
            raise InputError(f"{path}, which holds episode {number}, does not exist.")
        return path

    def _still(self, file: Path, episode: Row, row: Row, camera: str) -> Still:
        if camera in row:
            content = row[camera]["bytes"]
            return Still(
                path=(file if content else self.folder / row[camera]["path"]).absolute(), content=content
            )
        start = 0 if self._is_old else episode[f"videos/{camera}/from_timestamp"]
        video = self._file(self._info.video_path, episode, camera)
        return Still(path=video.absolute(), seconds=start + row["timestamp"])


def _subtask(row: Row, names: dict[int, str]) -> tuple[str | None, float | None]:
    """Its words, and its start where the dataset has one."""
    begun = [
        line
        for line in row.get(LANGUAGE) or ()
        if line["style"] == "subtask" and line["timestamp"] <= row["timestamp"] + _SLACK
    ]
    if begun:
        return operator.itemgetter("content", "timestamp")(
            max(begun[::-1], key=lambda line: line["timestamp"])
        )
    index = row.get("subtask_index")
    return (None if index is None or index < 0 else names[index]), None
