"""Videos of episodes, captioned with the goal and the current step."""

import functools
import io
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically
from palme_experiments.evaluation.episode import Episode
from palme_experiments.evaluation.replay import replay

_SIZE, _SCENE, _INSET = (816, 528), (480, 432), (288, 192)
_BAR, _PANEL_LEFT = 48, 504
_BACKGROUND, _TEXT, _DIM, _GOOD, _ALERT = "#15181d", "#f2f2f2", "#9aa3ad", "#7be08a", "#ffb454"
_FPS = 10
_PAUSE_FRAMES, _EVENT_FRAMES = 15, 20
_PLAN_LINES = 8

_font = functools.cache(ImageFont.load_default)


def check_video_path(path: Path) -> None:
    """Before an episode runs, so that no time is spent on a video that cannot be kept."""
    if path.suffix.lower() != ".mp4":
        raise InputError(f"A video's name ends in .mp4, which {path} does not.")
    if path.exists():
        raise InputError(f"{path} already exists, and nothing is overwritten. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _caption(episode: Episode, scene: np.ndarray, actions_taken: int) -> Image.Image:
    picture = Image.new("RGB", _SIZE, _BACKGROUND)
    picture.paste(Image.fromarray(scene).resize(_SCENE), (0, _BAR))
    draw = ImageDraw.Draw(picture)

    def write(x: int, y: int, text: str, size: int, colour: str, columns: int, lines: int = 1) -> None:
        wrapped = "\n".join(textwrap.wrap(text, columns, max_lines=lines, placeholder=" ..."))
        draw.text((x, y), wrapped, colour, _font(size))

    decisions = [decision for decision in episode.decisions if decision.at <= actions_taken]
    goal = (decisions[-1].goal if decisions else None) or episode.goal
    write(12, 6 if len(goal) > 70 else 12, f"Goal: {goal}", 15 if len(goal) > 70 else 20, _TEXT, 105, 2)
    if decisions:
        decision = decisions[-1]
        ended = actions_taken == len(episode.actions)
        colour = _TEXT if not ended else _GOOD if episode.success else _ALERT
        write(12, _BAR + _SCENE[1] + 12, f"Step {len(decisions)}: {decision.step}", 20, colour, 76)
        if decision.frame:
            write(_PANEL_LEFT, _BAR, "The camera when it planned", 15, _DIM, 40)
            inset = ImageOps.contain(Image.open(io.BytesIO(decision.frame)), _INSET, Image.Resampling.NEAREST)
            picture.paste(inset, (_PANEL_LEFT, _BAR + 24))
        write(_PANEL_LEFT, _BAR + 228, "The plan", 15, _DIM, 40)
        for index, skill in enumerate(decision.plan.skills[:_PLAN_LINES] or [decision.step]):
            write(_PANEL_LEFT, _BAR + 252 + 22 * index, skill, 17, _DIM if index else colour, 34, 2)
    for at, event in episode.events.items():
        if at <= actions_taken < at + _EVENT_FRAMES:
            draw.rectangle((0, _BAR, _SCENE[0] - 1, _BAR + 32), _BACKGROUND)
            write(12, _BAR + 6, event.capitalize(), 17, _ALERT, 56)
    return picture


def captioned_frames(episode: Episode, speed: int = 1) -> Iterator[Image.Image]:
    for actions_taken, (environment, _) in enumerate(replay(episode, render=True)):
        pauses = actions_taken in (0, len(episode.actions))
        if pauses or actions_taken % speed == 0:
            picture = _caption(episode, np.asarray(environment.render()), actions_taken)
            yield from [picture] * (_PAUSE_FRAMES if pauses else 1)


def write_video(episodes: Iterable[Episode], path: Path, speed: int = 1) -> None:
    content = io.BytesIO()
    with av.open(content, "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264",
            _FPS,
            {"preset": "veryfast", "crf": "20"},
            width=_SIZE[0],
            height=_SIZE[1],
            pix_fmt="yuv420p",
        )
        for episode in episodes:
            for picture in captioned_frames(episode, speed):
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    write_atomically(path, content.getvalue())
