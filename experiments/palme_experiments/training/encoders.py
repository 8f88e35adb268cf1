"""A recipe's encoders. Some wrap a network that was trained before."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from flax import nnx
from pydantic import BeforeValidator, PositiveInt, SerializeAsAny

import palme
from palme_encoders.encoder import read_encoder
from palme_encoders.settings import Settings
from palme_policies.push.network import load_network


class PolicyObjects(Settings):
    """An object encoder around the detector of a pushing policy."""

    type: Literal["objects"]
    detector: str  # the policy's name or folder

    def load(self) -> tuple[palme.EncoderConfig, nnx.Module]:
        detector = load_network(self.detector)[2].detector
        return palme.ObjectsConfig(detector=detector.config), detector


class OsrtSlots(Settings):
    type: Literal["osrt"]
    weights: str = "osrt"  # a name or a folder
    tokens_per_slot: PositiveInt = 1
    relations: bool = False
    referrals: bool = False

    def load(self) -> tuple[palme.EncoderConfig, nnx.Module]:
        osrt = palme.load_osrt(self.weights)
        return palme.SlotsConfig(osrt=osrt.config, **self.model_dump(exclude={"weights"})), osrt


class PublishedTower(Settings):
    type: Literal["tower"]
    weights: str  # a Hugging Face id or a folder
    merge: PositiveInt = 1


def _read(values: Any) -> Any:
    kind = str(values.get("type")) if isinstance(values, Mapping) else ""
    pretrained: dict[str, type[Settings]] = {
        "objects": PolicyObjects,
        "osrt": OsrtSlots,
        "tower": PublishedTower,
    }
    return pretrained[kind].model_validate(values) if kind in pretrained else read_encoder(values)


RecipeEncoder = Annotated[SerializeAsAny[Settings], BeforeValidator(_read)]


def with_pretrained_parts(
    encoders: Mapping[str, Any], build: Callable[[dict[str, palme.EncoderConfig]], palme.Model]
) -> palme.Model:
    """`build` makes the model from the encoders' full configurations."""
    loaded = {name: e.load() for name, e in encoders.items() if isinstance(e, PolicyObjects | OsrtSlots)}
    towers = {
        name: palme.tower(e.weights, e.merge) for name, e in encoders.items() if isinstance(e, PublishedTower)
    }
    model = build({**encoders, **towers, **{name: config for name, (config, _) in loaded.items()}})
    for name, (_, network) in loaded.items():
        encoder: Any = model.network.encoders[name]
        encoder.use(network)
    return model
