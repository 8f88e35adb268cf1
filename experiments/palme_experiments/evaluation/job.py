"""What one evaluation is, and what it reports."""

from pathlib import Path
from typing import Literal

import pydantic

from palme_encoders.errors import InputError
from palme_encoders.settings import Settings

RESULTS = "results.json"


class Job(Settings):
    suite: str
    planner: str = "model"
    policy: str = ""  # by default the robot's learned one, or else its scripted one
    model: str = "small"
    episodes: pydantic.PositiveInt | None = None  # a row; by default the suite's own number
    seed: pydantic.NonNegativeInt = 0
    disturb: bool = False
    replan: bool = True
    retries: pydantic.NonNegativeInt | None = None  # of a skill; by default the robot's number
    blame: bool = True
    split: Literal["test", "validation", "train"] = "test"
    only: tuple[str, ...] = ()  # names of rows
    shots: pydantic.NonNegativeInt = 0  # solved examples in each prompt
    data: tuple[str, ...] = ()  # files and folders

    @property
    def is_remote(self) -> bool:
        """The planner is then a server, which has the policy too."""
        return self.planner.startswith(("ws://", "wss://"))

    @property
    def uses_model(self) -> bool:
        return self.planner in ("model", "blind", "saycan")


class RowResult(pydantic.BaseModel):
    """A row that is no success rate has its metric under that one's name, with that one's interval."""

    model_config = pydantic.ConfigDict(extra="allow")

    task: str
    successes: int | None
    episodes: int
    ci95: tuple[float, float]
    causes: dict[str, int] = {}
    blame: dict[str, int] = {}

    @property
    def measure(self) -> tuple[str, float]:
        if self.successes is None:
            return next(iter((self.model_extra or {}).items()))
        return "success", self.successes / self.episodes


class Results(Job):
    format_version: Literal[1] = 1
    inputs: tuple[str, ...]  # all that the planner sees, besides the goal and its own history
    policy_inputs: tuple[str, ...]
    model_hash: str | None
    policy_hash: str | None = None
    versions: dict[str, str]
    rows: list[RowResult]

    @property
    def label(self) -> str:
        name, policy = (Path(path).name or path for path in (self.model, self.policy))
        planner = "none" if self.uses_model and self.model_hash is None else self.planner
        parts = [
            {
                "model": name,
                "blind": f"{name}, no image",
                "none": "no planner",
                "saycan": f"SayCan with {name}",
            }.get(planner, planner)
        ]
        parts += [f"{self.shots} shots"] * bool(self.shots)
        parts += ["with retry"] * bool(self.retries)
        parts += [f"policy {policy}"] * (policy not in ("scripted", "remote")) + ["first plan only"] * (
            not self.replan
        )
        return ", ".join(parts)

    @classmethod
    def from_file(cls, path: Path) -> Results:
        try:
            return cls.model_validate_json(path.read_bytes())
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise InputError(f"{path} is damaged or from a newer palme: {where} {fault['msg']}") from None
