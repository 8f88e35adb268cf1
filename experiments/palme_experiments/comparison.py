"""`palme compare`: trains and evaluates each encoder, at full data and at 1%."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from palme_encoders.files import write_atomically
from palme_experiments.evaluation.evaluate import evaluate
from palme_experiments.evaluation.job import RESULTS, Job, Results
from palme_experiments.reporting import formats
from palme_experiments.reporting.comparison import Comparison, Line, comparison_tables
from palme_experiments.studies import MODELS, chosen_arms
from palme_experiments.training.recipe import Recipe, merged, recipe_values
from palme_experiments.training.run import run_recipe

COMPARISON = "comparison"
_STILL_ROWS = {
    "tamp": ("q1", "q2", "q3", "q4", "p1", "p2"),
    **dict.fromkeys(("tamp-6", "tamp-8", "tamp-alike"), ("p1", "p2")),
}
# 960 scenes with one question each: 320 for each planning task, and 80 for each other.
_ONE_PERCENT = {
    "training": {"steps": 450, "save_every": 450},
    "sources": {
        "tamp": {
            "scenes": 960,
            "one_question": True,
            "alike": 0,
            "plain": 1,
            "tasks": {"p1": 4, "p2": 4, "q1": 1, "q2": 1, "q3": 1, "q4": 1},
        }
    },
}
_NO_REFERRALS = {"model": {"encoders": {"scene": {"referrals": False}}}}
_FEW_STEPS = {"training": {"steps": 400}}  # with nothing to see there is little to learn


class Arm(NamedTuple):
    name: str
    data: str
    recipe: str | None
    changes: Mapping[str, Any] = {}
    suites: tuple[str, ...] = ("tamp",)
    planner: str = "model"

    @property
    def folder(self) -> str:
        return self.name + {"1%": "-1-percent"}.get(self.data, "")


_ENCODERS = ("state", "vit", "token-learner", "object-vit", "osrt")
_MORE_CUBES = ("tamp", "tamp-6", "tamp-8")
ARMS = (
    *(Arm(name, "full", f"tamp-{name}", suites=tuple(_STILL_ROWS)) for name in _ENCODERS),
    Arm("state-no-referrals", "full", "tamp-state", _NO_REFERRALS, _MORE_CUBES),
    *(Arm(name, "1%", f"tamp-{name}", _ONE_PERCENT) for name in _ENCODERS),
    Arm("saycan", "text", "tamp-text", _FEW_STEPS, planner="saycan"),
    Arm("no-image", "text", "tamp-text", _FEW_STEPS),
    *(Arm(name, "none", None, suites=tuple(_STILL_ROWS), planner=name) for name in ("oracle", "noop")),
)


def _finished(folder: Path) -> Iterator[Line]:
    for arm in ARMS:
        for suite in arm.suites:
            if (path := folder / arm.folder / suite / RESULTS).exists():
                yield Line(name=arm.name, data=arm.data, results=Results.from_file(path))


def compare(
    folder: Path, only: Sequence[str] = (), episodes: int | None = None, tell: Callable[[str], None] = print
) -> Comparison:
    """The same call resumes. The tables hold every arm that the folder has results for."""
    names = chosen_arms(folder, COMPARISON, [arm.folder for arm in ARMS], only)
    for arm in (arm for arm in ARMS if arm.folder in names):
        model = folder / MODELS / ("text" if arm.data == "text" else arm.folder)
        settings = {"planner": arm.planner, "episodes": episodes, "model": str(model)}
        jobs = [Job.read(settings | {"suite": s, "only": _STILL_ROWS[s]}, "compare") for s in arm.suites]
        tell(f"{arm.folder}: {'training and ' * bool(arm.recipe)}evaluating")
        if arm.recipe:
            run_recipe(Recipe.read(merged(recipe_values(arm.recipe), arm.changes), arm.recipe), model)
        for job in jobs:
            evaluate(job, folder / arm.folder / job.suite)
        comparison = Comparison(lines=list(_finished(folder)))
        write_atomically(
            folder / f"{COMPARISON}.json", (comparison.model_dump_json(indent=1) + "\n").encode()
        )
        write_atomically(
            folder / f"{COMPARISON}.md", formats.markdown(comparison_tables(comparison), ()).encode()
        )
    return comparison
