"""Posed views to slots, and slots to new views."""

import jax.numpy as jnp
from flax import nnx
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from palme_encoders.osrt.mixer import Rendered, SlotMixer
from palme_encoders.osrt.rays import Rays, Samples
from palme_encoders.osrt.scene import SceneTransformer
from palme_encoders.osrt.slots import SlotAttention, Slots
from palme_encoders.settings import Settings


class OsrtConfig(Settings):
    width: int = Field(default=64, gt=0, multiple_of=2)
    layers: NonNegativeInt = 1
    slots: PositiveInt = 10
    tokens: PositiveInt = 56  # of each view
    # In the cameras' units: a ball that holds the scene, and a usual object's width.
    centre: tuple[float, float, float]
    radius: PositiveFloat
    object_size: PositiveFloat


class Osrt(nnx.Module):
    def __init__(self, config: OsrtConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.scene = SceneTransformer(
            config.width, config.layers, config.centre, config.radius, config.object_size, rngs
        )
        self.slots = SlotAttention(config.width, config.slots, rngs)
        self.mixer = SlotMixer(config.width, rngs)

    def __call__(self, samples: Samples) -> Slots:
        return self.slots(self.scene(samples))

    def draw(self, slots: Slots, samples: Samples, rays: Rays) -> Rendered:
        rays = Rays(rays.origins / self.config.object_size, rays.directions)
        return self.mixer(slots, jnp.mean(samples.backgrounds / 255, 1), rays)
