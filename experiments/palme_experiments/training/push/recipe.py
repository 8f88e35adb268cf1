"""A recipe for a pushing policy."""

from pydantic import NonNegativeInt, PositiveInt

from palme.trainer import TrainingConfig
from palme_encoders.settings import Settings
from palme_policies.push.network import PushConfig


class PartTraining(TrainingConfig):
    rows: PositiveInt  # a batch


class PushRecipe(Settings):
    policy: PushConfig
    seed: NonNegativeInt = 0
    pushes: PositiveInt = 60_000  # layouts with a command, from which the controller's situations are varied
    reader: PartTraining
    controller: PartTraining
    detector: PartTraining
