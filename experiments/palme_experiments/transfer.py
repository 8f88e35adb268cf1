"""`palme transfer`: what pretraining and co-training are worth when robot data is scarce."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically
from palme_experiments.collection import collect
from palme_experiments.evaluation.evaluate import evaluate
from palme_experiments.evaluation.job import RESULTS, Job, Results
from palme_experiments.reporting import formats
from palme_experiments.reporting.transfer import Study, Trial, draw_study, study_tables
from palme_experiments.studies import MODELS, chosen_arms
from palme_experiments.training.recipe import NewModel, Recipe, merged, read_recipe, recipe_values
from palme_experiments.training.run import run_recipe

TRANSFER = "transfer"
_GENERAL, _TABLE = "general", "transfer-table"
Values = dict[str, Any]
_SMOLVLM = {"batch": {"rows": 4, "length": 160}, "training": {"steps": 480, "save_every": 160}}


class Arm(NamedTuple):
    name: str
    recipe: Callable[["_Stages"], Values]
    suite: str = "tamp"
    rows: tuple[str, ...] = ("p1", "p2")
    repeated: bool = False  # with each training seed


class _Stages(NamedTuple):
    """What several arms share is made once, in the study's folder."""

    folder: Path
    pretraining: str | None = None  # a recipe to run, in place of the bundled weights

    def untrained(self) -> Values:
        return dict(recipe_values(self.pretraining or _GENERAL)["model"])

    def pretrained(self) -> str:
        return self._trained(recipe_values(self.pretraining), _GENERAL) if self.pretraining else _GENERAL

    def at_the_table(self) -> str:
        return self._trained(recipe_values(_TABLE) | {"model": self.pretrained()}, _TABLE)

    def _trained(self, values: Values, name: str) -> str:
        run_recipe(Recipe.read(values, name), self.folder / name)
        return str(self.folder / name)

    def demonstrations(self, task: str, count: int) -> Values:
        scenes = {"suite": "language-table", "only": (task,), "episodes": count, "split": "train"}
        path = self.folder / f"{task}-{count}-demonstrations"
        collect(Job.read(scenes | {"planner": "oracle", "policy": "scripted", "blame": False}, task), path)
        source = {"type": "lerobot", "path": str(path), "robot": "language-table", "per_subtask": 4}
        return source | {"weight": 1, "held_out": 0, "batch": {"rows": 32, "length": 80}}


def _alone(values: Values, source: str) -> Values:
    """It sees as many rows of that source as the mixture does."""
    weights = {name: config["weight"] for name, config in values["sources"].items()}
    steps = max(1, round(values["training"]["steps"] * weights[source] / sum(weights.values())))
    return merged(values | {"sources": {source: values["sources"][source]}}, {"training": {"steps": steps}})


def _tamp(name: str, pretrained: bool, frozen: bool, mixed: bool) -> Arm:
    def recipe(stages: _Stages) -> Values:
        model = stages.pretrained() if pretrained else stages.untrained()
        values = merged(recipe_values("transfer"), {"training": {"frozen": ["decoder"] * frozen}})
        return (values if mixed else _alone(values, "tamp")) | {"model": model}

    return Arm(name, recipe, repeated=True)


def _smolvlm(name: str, frozen: bool) -> Arm:
    def recipe(stages: _Stages) -> Values:
        tamp = recipe_values("transfer")["sources"]["tamp"] | {"observe": "model", "jitter": False}
        values = merged(recipe_values("smolvlm-tamp"), _SMOLVLM)
        values.update(sources={"tamp": tamp}, phases=[])
        if frozen:
            del values["lora"]["decoder"]
            values["training"]["frozen"].append("decoder")
        return values

    return Arm(name, recipe)


def _demonstrated(task: str, count: int, mixed: bool) -> Arm:
    def recipe(stages: _Stages) -> Values:
        training = {"steps": 1200 if count > 1 else 100, "optimizer": {"warmup_steps": 5}}
        values = merged(recipe_values(_TABLE), {"training": training})
        values["sources"] |= values.pop("phases")[-1]["sources"]
        if count:
            values["sources"][task] = stages.demonstrations(task, count)
        model = stages.at_the_table() if mixed else stages.pretrained()
        return (values if mixed else _alone(values, task)) | {"model": model}

    name = f"{task}-{count}-{'mixture' if mixed else 'alone'}"
    return Arm(name, recipe, "language-table", (task,), repeated=count == 10)


ARMS = (
    _tamp("frozen-alone", pretrained=True, frozen=True, mixed=False),
    _tamp("from-nothing", pretrained=False, frozen=False, mixed=False),
    _tamp("tuned-alone", pretrained=True, frozen=False, mixed=False),
    _tamp("frozen-mixture", pretrained=True, frozen=True, mixed=True),
    _tamp("tuned-mixture", pretrained=True, frozen=False, mixed=True),
    _smolvlm("smolvlm-frozen", frozen=True),
    _smolvlm("smolvlm-lora", frozen=False),
    _demonstrated("sort", 0, mixed=True),
    *(_demonstrated("sort", count, mixed) for count in (10, 40) for mixed in (False, True)),
    *(_demonstrated("line", count, mixed=True) for count in (0, 1)),
)


def _finished(folder: Path) -> Iterator[Trial]:
    for arm in ARMS:
        for path in sorted(folder.glob(f"{arm.name}/seed-*/{RESULTS}")):
            seed = int(path.parent.name.removeprefix("seed-"))
            yield Trial(arm=arm.name, training_seed=seed, results=Results.from_file(path))


def _run_trial(arm: Arm, seed: int, folder: Path, episodes: int | None, pretraining: str | None) -> None:
    model = folder / MODELS / f"{arm.name}-seed-{seed}"
    scenes = {"suite": arm.suite, "only": arm.rows, "episodes": episodes, "blame": False}
    job = Job.read(scenes | {"model": str(model)}, TRANSFER)
    values = merged(arm.recipe(_Stages(folder / MODELS, pretraining)), {"training": {"seed": seed}})
    run_recipe(Recipe.read(values, arm.name), model, store=folder / MODELS / "shared")
    evaluate(job, folder / arm.name / f"seed-{seed}")


def study(
    folder: Path,
    only: Sequence[str] = (),
    seeds: int = 3,
    episodes: int | None = None,
    tell: Callable[[str], None] = print,
    pretraining: str | None = None,
) -> Study:
    """The same call resumes. The tables and the plot hold every arm that the folder has results for."""
    names = chosen_arms(folder, TRANSFER, [arm.name for arm in ARMS], only)
    if pretraining and not isinstance(getattr(read_recipe(pretraining), "model", None), NewModel):
        raise InputError(f"{pretraining} must train a new model, so that `from-nothing` can have its shape.")
    for arm in (arm for arm in ARMS if arm.name in names):
        for seed in range(seeds if arm.repeated else 1):
            tell(f"{arm.name}, seed {seed}: training and evaluating")
            _run_trial(arm, seed, folder, episodes, pretraining)
            result = Study(trials=list(_finished(folder)))
            for suffix, content in (
                ("json", (result.model_dump_json(indent=1) + "\n").encode()),
                ("md", formats.markdown(study_tables(result), ()).encode()),
                ("png", draw_study(result)),
            ):
                write_atomically(folder / f"{TRANSFER}.{suffix}", content)
    return result
