"""Writes LeRobot 3.0 datasets. Each part has files of its own, so parts can be written at the same time."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from palme_encoders.files import replacing, write_atomically
from palme_experiments.data.lerobot import INFO, LANGUAGE

CAMERA = "observation.images.rgb"
_FILES_A_FOLDER = 1000
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _VIDEO, _LIST = (
    f"data/{_FILE}.parquet",
    f"videos/{{video_key}}/{_FILE}.mp4",
    f"meta/episodes/{_FILE}.parquet",
)
# Lossless, since a cube is five pixels wide and a model trained on these frames will see exact ones.
# Every other frame is a keyframe, as in LeRobot, because training reads them in random order.
_CODEC, _QUALITY = "libx264rgb", {"qp": "0", "g": "2", "preset": "veryfast"}
_LINE = dict.fromkeys(("role", "content", "style"), pa.string()) | {
    "timestamp": pa.float32(),
    "camera": pa.string(),
}
# pyarrow builds no JSON column from Python's values, but casts a string one to it.
_AS_BUILT, _AS_STORED = (
    pa.list_(pa.struct(_LINE | {"tool_calls": pa.list_(kind)})) for kind in (pa.string(), pa.json_())
)
Statistics = dict[str, np.ndarray]


class Step(NamedTuple):
    rgb: np.ndarray
    values: Mapping[str, np.ndarray]  # such as `action` and `observation.state`


class Recording(NamedTuple):
    task: str
    task_index: int
    subtasks: Mapping[int, str]  # by the frame at which each starts
    steps: Iterable[Step]


class Part(NamedTuple):
    number: int
    first_episode: int
    first_frame: int

    @property
    def place(self) -> dict[str, int]:
        return dict(zip(("chunk_index", "file_index"), divmod(self.number, _FILES_A_FOLDER), strict=True))

    def path(self, folder: Path, template: str = _LIST) -> Path:
        """By default the file that is written last."""
        path = folder / template.format(video_key=CAMERA, **self.place)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _statistics(rows: np.ndarray) -> Statistics:
    rows = rows.reshape(len(rows), -1).astype(float)
    moments = {"mean": rows.mean(0), "std": rows.std(0), "count": np.array([len(rows)])}
    return {"min": rows.min(0), "max": rows.max(0), **moments}


def _pooled(a: Statistics, b: Statistics) -> Statistics:
    share = b["count"] / (count := a["count"] + b["count"])
    gap = b["mean"] - a["mean"]
    variance = (1 - share) * a["std"] ** 2 + share * b["std"] ** 2 + share * (1 - share) * gap**2
    ends = {"min": np.minimum(a["min"], b["min"]), "max": np.maximum(a["max"], b["max"])}
    return {**ends, "mean": a["mean"] + share * gap, "std": np.sqrt(variance), "count": count}


def _column(values: np.ndarray) -> pa.Array:
    flat = pa.array(values.ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _film(video: Any, steps: Iterable[Step], fps: int) -> tuple[dict[str, np.ndarray], Statistics]:
    """Appends the frames. Gives the other values as columns, and the statistics of the colours."""
    rows, samples = [], []
    for step in steps:
        if not video.streams:
            video.add_stream(
                _CODEC, fps, _QUALITY, height=len(step.rgb), width=step.rgb.shape[1], pix_fmt="rgb24"
            )
        video.mux(video.streams[0].encode(av.VideoFrame.from_ndarray(step.rgb, format="rgb24")))
        rows.append(step.values)
        samples.append(step.rgb[::8, ::8].reshape(-1, 3).copy())
    colours = {
        name: value[:, None, None] for name, value in _statistics(np.concatenate(samples) / 255).items()
    }
    columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return columns, colours | {"count": np.array([len(rows)])}


def write_part(folder: Path, part: Part, recordings: Iterable[Recording], fps: int) -> None:
    tables, listed, filmed = [], [], 0
    with replacing(part.path(folder, _VIDEO)) as partial, av.open(partial, "w", format="mp4") as video:
        for number, recording in enumerate(recordings, part.first_episode):
            columns, colours = _film(video, recording.steps, fps)
            length, first = int(colours["count"][0]), part.first_frame + filmed
            frames = np.arange(length)
            columns |= {
                "timestamp": (frames / fps).astype(np.float32),
                "frame_index": frames,
                "episode_index": np.full(length, number),
                "index": first + frames,
                "task_index": np.full(length, recording.task_index),
            }
            subtasks = [
                {"role": "assistant", "content": text, "style": "subtask", "timestamp": frame / fps}
                for frame, text in recording.subtasks.items()
            ]
            language = pa.array([subtasks], _AS_BUILT).take(np.zeros(length, int)).cast(_AS_STORED)
            tables.append(pa.table({name: _column(c) for name, c in columns.items()} | {LANGUAGE: language}))
            statistics = {name: _statistics(column) for name, column in columns.items()} | {CAMERA: colours}
            files = ("data", "meta/episodes", f"videos/{CAMERA}")
            listed.append(
                {"episode_index": number, "tasks": [recording.task], "length": length}
                | {"dataset_from_index": first, "dataset_to_index": first + length}
                | {f"{file}/{name}": index for file in files for name, index in part.place.items()}
                | {f"videos/{CAMERA}/from_timestamp": filmed / fps}
                | {f"videos/{CAMERA}/to_timestamp": (filmed := filmed + length) / fps}
                | {
                    f"stats/{n}/{kind}": v.tolist()
                    for n, own in statistics.items()
                    for kind, v in own.items()
                }
            )
        video.mux(video.streams.video[0].encode())
    _write_table(pa.concat_tables(tables), part.path(folder, _DATA))
    _write_table(pa.Table.from_pylist(listed), part.path(folder))


def _write_table(table: pa.Table, path: Path) -> None:
    with replacing(path) as partial:
        parquet.write_table(table, partial)


def _features(folder: Path, part: Part, fps: int) -> dict[str, Any]:
    with av.open(part.path(folder, _VIDEO)) as video:
        height, width, _ = next(video.decode(video=0)).to_ndarray(format="rgb24").shape
    about = {"height": height, "width": width, "channels": 3, "fps": fps, "codec": "h264", "pix_fmt": "gbrp"}
    features: dict[str, Any] = {
        CAMERA: {
            "dtype": "video",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
            "info": {f"video.{name}": value for name, value in about.items()} | {"has_audio": False},
        }
    }
    for field in parquet.read_schema(part.path(folder, _DATA)):
        kind = getattr(field.type, "value_type", field.type)
        dtype = "language" if field.name == LANGUAGE else pa.array([], kind).to_numpy(False).dtype.name
        features[field.name] = {"dtype": dtype, "shape": [getattr(field.type, "list_size", 1)], "names": None}
    return features


def finish(folder: Path, parts: Sequence[Part], tasks: Sequence[str], fps: int, robot: str) -> None:
    """Writes what describes all parts. Until then the folder is no dataset."""
    features, episodes, frames = _features(folder, parts[0], fps), 0, 0
    totals: dict[str, Statistics] = {}
    for episode in (row for part in parts for row in parquet.read_table(part.path(folder)).to_pylist()):
        episodes, frames = episodes + 1, frames + episode["length"]
        for name in (name for name in features if name != LANGUAGE):
            prefix = f"stats/{name}/"
            own = {k.removeprefix(prefix): np.array(v) for k, v in episode.items() if k.startswith(prefix)}
            totals[name] = _pooled(totals[name], own) if name in totals else own
    write_atomically(folder / "meta/stats.json", json.dumps(totals, default=np.ndarray.tolist).encode())

    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": held, "metadata": None}
        for name, kind, held in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    # LeRobot takes the text from the pandas index.
    pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})
    table = pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata={"pandas": pandas})
    _write_table(table, folder / "meta/tasks.parquet")

    info = {"codebase_version": "v3.0", "robot_type": robot, "fps": fps, "features": features}
    info |= {"total_episodes": episodes, "total_frames": frames, "total_tasks": len(tasks)}
    info |= {"chunks_size": _FILES_A_FOLDER, "data_path": _DATA, "video_path": _VIDEO}
    info |= {"splits": {"train": f"0:{episodes}"}}
    write_atomically(folder / INFO, (json.dumps(info, indent=2) + "\n").encode())
