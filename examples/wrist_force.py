"""A sensor that the paper lacks, added from outside palme: the force at the robot's wrist.

The robot holds two cubes that look alike, one after the other, and is asked which is heavier.
Run it as: python examples/wrist_force.py FOLDER [STEPS]
"""

import functools
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Literal

import jax
import numpy as np
from flax import nnx

import palme
from palme.loss import answer_loss
from palme.mixtures import Example, ListSource, Mixture, Pair
from palme.optimizers import OptimizerConfig
from palme.trainer import Trainer, TrainingConfig
from palme.training import train
from palme_envs.seeds import scene_seeds
from palme_envs.simulation import Simulation
from palme_envs.tamp.scene import COLOURS, HOME, X_RANGE, Cube, Scene
from palme_envs.tamp.stage import shared_stage
from palme_envs.tamp.world import World

READINGS = 4  # of the force along three axes


@dataclass(frozen=True)
class Force:
    newtons: np.ndarray  # [READINGS, 3]


class ForceConfig(palme.EncoderConfig):
    type: Literal["force"] = "force"
    hidden: int = 64

    def build(self, output_width: int, rngs: nnx.Rngs) -> ForceEncoder:
        return ForceEncoder(self.hidden, output_width, rngs)


class ForceEncoder(palme.Encoder):
    tokens = 1

    def __init__(self, hidden: int, output_width: int, rngs: nnx.Rngs) -> None:
        self.hidden = nnx.Linear(3 * READINGS, hidden, bias_init=nnx.initializers.normal(1.0), rngs=rngs)
        self.output = nnx.Linear(hidden, output_width, rngs=rngs)

    def accepts(self, observation: Any) -> bool:
        return isinstance(observation, Force)

    def prepare(self, observation: Force) -> np.ndarray:
        return np.asarray(observation.newtons, np.float32).reshape(3 * READINGS)

    def __call__(self, prepared: jax.Array) -> palme.Encoded:
        tokens = self.output(jax.nn.gelu(self.hidden(prepared)))[:, None]
        return palme.Encoded(tokens, jax.numpy.ones(tokens.shape[:2], bool))


WRIST, NOISE_NEWTONS, SETTLING_TICKS = 6, 0.03, 30
QUESTION = " Q: which object is heavier, left or right A:"


@functools.cache
def hand(size: float) -> tuple[Simulation, World]:
    simulation = Simulation()
    world = World(simulation, Scene((Cube("red", *HOME, size),)))
    simulation.enableJointForceTorqueSensor(world.arm.body, WRIST)
    return simulation, world


@functools.cache
def hold(size: float, kilograms: float) -> np.ndarray:
    """What pybullet's sensor reads once the fingers have closed on such a cube."""
    simulation, world = hand(size)
    simulation.changeDynamics(world.bodies["red"], -1, mass=kilograms)
    world.arm.teleport(HOME, size)
    world.move_by_hand(Cube("red", *HOME, size))
    world.arm.drive_fingers(0.0)
    readings = []
    for _ in range(SETTLING_TICKS + READINGS):
        simulation.stepSimulation()
        readings.append(simulation.getJointState(world.arm.body, WRIST)[2][:3])
    return np.array(readings[-READINGS:])


def problem(seed: int, sensor: bool) -> tuple[list[Any], str]:
    """A prefix and its answer. Even seeds have the heavier cube on the left."""
    random, noise = Random(seed), np.random.default_rng(seed)
    colour, size = random.choice(list(COLOURS)), random.choice((0.04, 0.045, 0.05))
    light = random.uniform(0.04, 0.2)
    masses = [light + random.uniform(0.02, 0.15), light][:: -1 if seed % 2 else 1]
    cubes = [
        Cube(name, random.uniform(*X_RANGE), side * random.uniform(0.1, 0.25), size / 2, 0.0, size)
        for name, side in ((colour, -1), (f"{colour} 2", 1))
    ]
    prefix: list[Any] = ["Given ", shared_stage().frame(Scene(tuple(cubes))), "."]
    for side, mass in zip(("left", "right"), masses, strict=True):
        if sensor:  # zeroed on a cube that weighs next to nothing, as a scale is
            newtons = hold(size, mass) - hold(size, 0.001) + noise.normal(0, NOISE_NEWTONS, (READINGS, 3))
            prefix += [f" {side}", Force(newtons)]
    return prefix, f" {('left', 'right')[seed % 2]}."


def train_and_test(folder: Path, sensor: bool, steps: int) -> dict[str, int]:
    model = palme.load("small").with_encoders({"wrist": ForceConfig()})
    problems = [problem(seed, sensor) for seed in scene_seeds("train", 4 * steps)]
    source = ListSource([Example(prefix, [Pair(QUESTION, answer)]) for prefix, answer in problems])
    mixture = Mixture({"heavier": (source, 1.0)}, model, rows=16, length=48)
    optimizer = OptimizerConfig(name="adamw", learning_rate=1e-3, schedule="linear-decay", warmup_steps=10)
    config = TrainingConfig(steps=steps, optimizer=optimizer, frozen=("encoders.image",))
    train(
        Trainer(model.network, functools.partial(answer_loss, mixture.names), config), mixture.batch, folder
    )
    palme.save(model, folder, overwrite=True)

    model, tests = palme.load(folder), [problem(seed, sensor) for seed in scene_seeds("test", 2 * steps)]
    right = sum(model.generate([*prefix, QUESTION], 4).text == answer for prefix, answer in tests)
    return {"successes": right, "episodes": len(tests)}


if __name__ == "__main__":
    folder, steps = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 250
    arms = {"with-sensor": True, "without-sensor": False}
    print(json.dumps({name: train_and_test(folder / name, sensor, steps) for name, sensor in arms.items()}))
