"""A record: images, and questions about them with their answers."""

import functools
import io
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import pydantic
from PIL import Image

from palme_encoders.errors import InputError


class Still(pydantic.BaseModel):
    """An image file, a video's frame, or an image file's content."""

    model_config = pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    path: Path
    seconds: float | None = None
    content: bytes | None = None

    def read(self) -> Path | Image.Image | np.ndarray:
        try:
            if self.seconds is not None:
                return _video_frame(self.path, self.seconds)
            return self.path if self.content is None else Image.open(io.BytesIO(self.content))
        except (av.FFmpegError, OSError, IndexError, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot read an image in {self.path}: {error}") from None


@functools.lru_cache(maxsize=8)
def _opened(path: Path, changed: int) -> Any:
    return av.open(path)


def _video_frame(path: Path, seconds: float) -> np.ndarray:
    container = _opened(path, path.stat().st_mtime_ns)
    stream = container.streams.video[0]
    slack = 0.5 / stream.guessed_rate  # timestamps are stored rounded
    container.seek(int((seconds + slack) / stream.time_base), stream=stream)
    frame = next((frame for frame in container.decode(stream) if frame.time > seconds - slack), None)
    if frame is None or frame.time > seconds + slack:
        raise InputError(f"{path} has no frame at {seconds:.3f} s.")
    return frame.to_ndarray(format="rgb24")


class Asked(NamedTuple):
    question: str
    answer: str
    history: tuple[str, ...] = ()


class Record(pydantic.BaseModel):
    origin: str  # a file, and the place in it
    images: list[Still]
    asked: list[Asked]
