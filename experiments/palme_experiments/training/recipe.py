"""A recipe: the model, its data and its training, as a TOML file."""

import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from palme import PRESETS, DecoderConfig, InputError
from palme.trainer import TrainingConfig
from palme_encoders.settings import Settings
from palme_experiments.training.board_source import BoardSourceConfig
from palme_experiments.training.encoders import RecipeEncoder
from palme_experiments.training.file_sources import (
    CaptionSourceConfig,
    LeRobotSourceConfig,
    TableSourceConfig,
    VqaSourceConfig,
)
from palme_experiments.training.general_source import GeneralSourceConfig
from palme_experiments.training.kitchen_source import KitchenSourceConfig
from palme_experiments.training.osrt import OsrtRecipe
from palme_experiments.training.own_source import OwnSourceConfig
from palme_experiments.training.push.recipe import PushRecipe
from palme_experiments.training.sources import BatchShape
from palme_experiments.training.tamp_source import TampSourceConfig
from palme_experiments.training.text_source import TextSourceConfig

_BUNDLED = resources.files("palme_experiments") / "recipes"
_LONGEST_RECIPE = 1 << 20


AnySource = Annotated[
    TampSourceConfig
    | BoardSourceConfig
    | KitchenSourceConfig
    | GeneralSourceConfig
    | OwnSourceConfig
    | TextSourceConfig
    | TableSourceConfig
    | CaptionSourceConfig
    | VqaSourceConfig
    | LeRobotSourceConfig,
    Field(discriminator="type"),
]


class BatchConfig(BatchShape):
    validation_batches: PositiveInt = 2  # for each validation set


class Phase(Settings):
    """Other settings for the recipe's sources, for the steps after `after`."""

    after: PositiveInt
    sources: dict[str, AnySource]


class NewModel(Settings):
    decoder: DecoderConfig
    phrases: tuple[Annotated[str, Field(min_length=1)], ...] = ()  # further single pieces for the tokenizer
    encoders: dict[str, RecipeEncoder] = Field(default_factory=dict)


class Continuation(Settings):
    """The model that another recipe trains first, with further encoders."""

    continues: str
    encoders: dict[str, RecipeEncoder] = Field(default_factory=dict)


class FromBase(Settings):
    """A published model, with further encoders."""

    base: str
    one_tile: bool = False  # its tower never cuts a photograph up
    random_decoder: bool = False  # for comparison: the base's shape and tokenizer, without its weights
    encoders: dict[str, RecipeEncoder] = Field(default_factory=dict)


class Recipe(Settings):
    model: NewModel | Continuation | FromBase | str  # a string names a model to continue from
    lora: dict[str, PositiveInt] = Field(default_factory=dict)  # part -> rank
    batch: BatchConfig = BatchConfig()
    training: TrainingConfig
    sources: dict[str, AnySource] = Field(min_length=1)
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
        if "continues" in model:
            return Continuation.model_validate(model)
        if "base" in model:
            return FromBase.model_validate(model)
        if isinstance(preset := model.get("decoder"), str):
            if preset not in PRESETS:
                raise ValueError(f"unknown decoder {preset!r}; choose from {', '.join(PRESETS)}")
            model = model | {"decoder": PRESETS[preset]}
        return NewModel.model_validate(model)


AnyRecipe = Recipe | PushRecipe | OsrtRecipe


def bundled_recipes() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUNDLED.iterdir())


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, but for `tasks`, and a table of another `type`, which replace the old one."""
    values = dict(base)
    for key, new in changes.items():
        old = values.get(key)
        if isinstance(old, dict) and isinstance(new, dict) and key != "tasks":
            new = merged(old, new) if new.get("type", old.get("type")) == old.get("type") else new
        values[key] = new
    return values


def recipe_values(name: str, extended_by: tuple[str, ...] = ()) -> dict[str, Any]:
    file = _BUNDLED / f"{name}.toml" if name in bundled_recipes() else Path(name)
    if not file.is_file():
        raise InputError(f"{name!r} is neither a file nor a bundled recipe ({', '.join(bundled_recipes())}).")
    try:
        with file.open(encoding="utf-8-sig") as opened:
            if len(text := opened.read(_LONGEST_RECIPE + 1)) > _LONGEST_RECIPE:
                raise InputError(f"{name} is longer than a recipe may be: {_LONGEST_RECIPE:,} characters.")
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not TOML in UTF-8: {error}") from None
    if "extends" not in values:
        return values
    base = str(values.pop("extends"))
    if base in (name, *extended_by):
        raise InputError(f"{name} extends {base}, which leads back to it.")
    return merged(recipe_values(base, (name, *extended_by)), values)


def read_recipe(name: str, seed: int | None = None) -> AnyRecipe:
    """A bundled recipe by name, or a TOML file."""
    values = recipe_values(name)
    if "policy" in values:
        return PushRecipe.read(values | ({} if seed is None else {"seed": seed}), name)
    if seed is not None and isinstance(values.get("training"), dict):
        values["training"]["seed"] = seed
    return (OsrtRecipe if "osrt" in values else Recipe).read(values, name)


def earlier_stages(model: object) -> list[Recipe]:
    """The recipes that are trained before this model, the last of them first."""
    stages: dict[str, Recipe] = {}
    while isinstance(model, Continuation):
        if model.continues in stages:
            raise InputError(f"{model.continues} continues a recipe that leads back to it.")
        if not isinstance(stage := read_recipe(model.continues), Recipe):
            raise InputError(f"`continues` needs a recipe for a model, not {model.continues!r}.")
        stages[model.continues], model = stage, stage.model
    return list(stages.values())
