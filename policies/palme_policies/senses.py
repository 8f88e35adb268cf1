"""What a model reads of a robot's observation, and in which form."""

from typing import Any

from palme import Model, Tile
from palme.features import towers
from palme_policies.interfaces import Observation
from palme_policies.prompts import Form


class Senses:
    def __init__(self, model: Model | None) -> None:
        """A model that has any other sense is not shown the true state. None senses nothing."""
        encoders = {e.inputs: e for e in (model.network.encoders.values() if model else ()) if e.inputs}
        if len(encoders) > 1:
            encoders.pop(("state",), None)
        self.form, self._tiles = Form.of(model), bool(model and towers(model.network))
        self._encoders = list(encoders.values())
        self.inputs = tuple(dict.fromkeys(key for keys in encoders for key in keys))
        self.referrals = any(encoder.referrals for encoder in self._encoders)

    def __call__(self, observation: Observation) -> list[Any]:
        return [encoder.observe(observation) for encoder in self._encoders]

    def picture(self, image: Any) -> Any:
        """Any image, at a fixed number of tokens."""
        return Tile(image) if self._tiles else image
