"""Questions about Language-Table's board."""

from collections.abc import Collection
from random import Random
from typing import Any

from palme_envs.language_table import board
from palme_envs.language_table.layouts import draw_start
from palme_envs.language_table.physics import poses_of
from palme_envs.language_table.questions import QUESTIONS
from palme_envs.language_table.renderer import shared_renderer
from palme_experiments.evaluation.cases import Case


def question(task: str, seed: int, split: str) -> Case:
    """About a start with eight blocks. Where the answer is yes or no, even seeds get yes."""
    random, asked = Random(f"{task} {seed}"), None
    while asked is None or asked[1] == ("No.", "Yes.")[seed % 2]:
        layout, pusher = draw_start(board.EIGHT, random)
        asked = QUESTIONS[task](layout, random)

    def observe(keys: Collection[str]) -> dict[str, Any]:
        renderer = shared_renderer(board.CAMERA, board.FRAME_SIZE)
        return {"rgb": renderer.frame(poses_of(layout), tuple(pusher)), "state": layout}

    return Case.with_one_answer(observe, *asked)
