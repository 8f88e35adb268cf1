"""A recipe: the model, its data and its training, as a TOML file."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from palme import PRESETS, InputError, ModelConfig
from palme.trainer import TrainingConfig
from palme_encoders.settings import Settings
from palme_experiments.training.tamp_source import TampSourceConfig

_BUNDLED = resources.files("palme_experiments") / "recipes"


class BatchConfig(Settings):
    rows: PositiveInt = 32
    length: PositiveInt = 128  # tokens a row
    validation_batches: PositiveInt = 2  # for each validation set


class Phase(Settings):
    """Other settings for the recipe's sources, for the steps after `after`."""

    after: PositiveInt
    sources: dict[str, TampSourceConfig]


class Recipe(Settings):
    model: ModelConfig | str  # a new model, or the name or folder of one to continue from
    batch: BatchConfig = BatchConfig()
    training: TrainingConfig
    sources: dict[str, TampSourceConfig] = Field(min_length=1)
    phases: tuple[Phase, ...] = ()

    @model_validator(mode="after")
    def _phases_change_known_sources(self) -> Self:
        if unknown := {name for phase in self.phases for name in phase.sources} - self.sources.keys():
            raise ValueError(f"a phase names the unknown source(s) {', '.join(sorted(unknown))}")
        return self

    @field_validator("model", mode="before")
    @classmethod
    def _expand_preset(cls, model: Any) -> Any:
        if not isinstance(model, dict):
            return model
        if isinstance(preset := model.get("decoder"), str):
            if preset not in PRESETS:
                raise ValueError(f"unknown decoder {preset!r}; choose from {', '.join(PRESETS)}")
            model = model | {"decoder": PRESETS[preset]}
        return ModelConfig.model_validate(model)


def bundled_recipes() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUNDLED.iterdir())


def read_recipe(name: str, seed: int | None = None) -> Recipe:
    """A bundled recipe by name, or a TOML file."""
    file = _BUNDLED / f"{name}.toml" if name in bundled_recipes() else Path(name)
    if not file.is_file():
        raise InputError(f"{name!r} is neither a file nor a bundled recipe ({', '.join(bundled_recipes())}).")
    try:
        values = tomllib.loads(file.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{name} is not TOML in UTF-8: {error}") from None
    if seed is not None and isinstance(values.get("training"), dict):
        values["training"]["seed"] = seed
    return Recipe.read(values, name)
