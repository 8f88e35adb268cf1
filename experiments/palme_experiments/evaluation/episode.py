"""The record of one episode or question. Tables, videos and reports all derive from it."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from PIL import Image

from palme_encoders.errors import InputError
from palme_envs.grammar import Plan

EPISODES = "episodes"


class _Record(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Decision(_Record):
    """One call of the planner."""

    at: int = 0  # actions taken before it
    frame: bytes | None = None  # what the camera saw, as PNG
    plan: Plan = Plan()
    answer: str | None = None  # to a question
    goal: str | None = None  # where it is no longer the episode's first

    @property
    def reply(self) -> str:
        if self.answer is not None:
            return self.answer
        return (
            f"I cannot: {self.plan.refusal}" if self.plan.refusal else "; ".join(self.plan.skills) or "done"
        )

    @property
    def step(self) -> str:
        return self.plan.skills[0] if self.plan.skills else self.reply


class Episode(_Record):
    seed: int
    goal: str = ""
    environment: str | None = None  # None for a question about a still frame
    options: dict[str, Any] = {}  # of the environment
    decisions: list[Decision] = []
    events: dict[int, str] = {}  # actions taken so far -> what a person did then
    actions: list[list[float]] = []
    end_state: str | None = None  # a digest of the last observation, which a replay must reach
    expected: str | None = None  # a right reply to a question
    success: bool = False
    cause: str | None = None  # of a failure
    blame: str | None = None

    def action_arrays(self) -> np.ndarray:
        return np.array(self.actions, np.float32)


def png(frame: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(frame).save(content, "PNG")
    return content.getvalue()


def digest(observation: Mapping[str, Any]) -> str:
    arrays = (
        value for key, value in sorted(observation.items()) if key != "rgb" and isinstance(value, np.ndarray)
    )
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def chunk_file(folder: Path, row: str, first: int) -> Path:
    return folder / EPISODES / row / f"{first:06}.jsonl"


def to_lines(episodes: list[Episode]) -> bytes:
    return "".join(episode.model_dump_json(exclude_defaults=True) + "\n" for episode in episodes).encode()


def episodes_in(path: Path) -> Iterator[Episode]:
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            yield Episode.model_validate_json(line)
        except pydantic.ValidationError:
            raise InputError(
                f"{path}, line {number}, is damaged. Delete the file and evaluate again."
            ) from None


def read_episodes(folder: Path, row: str) -> Iterator[Episode]:
    """In the order of their seeds, one file in memory at a time."""
    for path in sorted((folder / EPISODES / row).glob("*.jsonl")):
        yield from episodes_in(path)
