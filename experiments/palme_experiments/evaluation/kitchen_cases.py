"""Kitchen questions about still frames."""

from palme_envs.kitchen.questions import draw_question
from palme_envs.kitchen.stage import shared_stage
from palme_experiments.evaluation.cases import Case


def question(kind: str, seed: int, split: str) -> Case:
    """Even seeds have the answer yes, and odd seeds no."""
    scene, asked = draw_question(kind, seed, seed % 2 == 0)
    return Case.with_one_answer(
        lambda _: {"rgb": shared_stage().frame(scene), "state": scene.to_state()}, *asked
    )
