"""A Panda among rigid bodies."""

from collections.abc import Sequence

import numpy as np

from palme_envs.effector import CONTROL_HZ, MAX_CHANGE
from palme_envs.errors import TaskError
from palme_envs.panda import FULL_OPENING, Panda
from palme_envs.simulation import Simulation, pybullet

PHYSICS_HZ = 120
TICKS = PHYSICS_HZ // CONTROL_HZ
DENSITY = 700.0  # kg per cubic metre: wood


def begin(simulation: Simulation) -> None:
    """Each episode is built from nothing: contact caches that outlive a reset make runs diverge."""
    simulation.resetSimulation()
    simulation.setGravity(0, 0, -9.81)
    simulation.setPhysicsEngineParameter(fixedTimeStep=1 / PHYSICS_HZ, deterministicOverlappingPairs=1)


def add_fixed_box(
    simulation: Simulation, half_extents: Sequence[float], centre: Sequence[float], colour: Sequence[float]
) -> None:
    shape = simulation.createCollisionShape(pybullet.GEOM_BOX, halfExtents=half_extents)
    look = simulation.createVisualShape(pybullet.GEOM_BOX, halfExtents=half_extents, rgbaColor=(*colour, 1.0))
    simulation.changeDynamics(simulation.createMultiBody(0, shape, look, centre), -1, lateralFriction=1)


def read_action(action: np.ndarray, names: Sequence[str]) -> np.ndarray:
    action = np.asarray(action, np.float64)
    if action.shape != (len(names),) or not np.isfinite(action).all():
        raise TaskError(f"An action is {len(names)} finite numbers ({', '.join(names)}), not {action}.")
    return np.clip(action, -1, 1)


def command_arm(arm: Panda, target: np.ndarray, action: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Drives the fingers, and gives the hand's next target."""
    if action[4]:
        arm.drive_fingers(FULL_OPENING if action[4] > 0 else 0.0)
    return np.clip(target + action[:4] * MAX_CHANGE, *reach)
