"""The table, the arm and the cubes in pybullet."""

import numpy as np

from palme_envs.arm_world import DENSITY, TICKS, add_fixed_box, begin
from palme_envs.panda import FULL_OPENING, Panda
from palme_envs.simulation import Simulation, pybullet
from palme_envs.tamp.scene import COLOURS, HOME, Cube, Scene

_TABLE_HALF_EXTENTS, _TABLE_CENTRE = (0.9, 0.9, 0.02), (0.1, 0.0, -0.02)
_TABLE_COLOUR = (0.52, 0.44, 0.36)


def cube_look(simulation: Simulation, cube: Cube) -> int:
    return simulation.createVisualShape(
        pybullet.GEOM_BOX, halfExtents=[cube.size / 2] * 3, rgbaColor=(*COLOURS[cube.colour], 1.0)
    )


def cube_pose(cube: Cube) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return (cube.x, cube.y, cube.z), pybullet.getQuaternionFromEuler((0, 0, cube.yaw))


class World:
    def __init__(self, simulation: Simulation, scene: Scene) -> None:
        self._simulation = simulation
        begin(simulation)
        add_fixed_box(simulation, _TABLE_HALF_EXTENTS, _TABLE_CENTRE, _TABLE_COLOUR)
        self.arm = Panda(simulation)
        self.arm.teleport(HOME, FULL_OPENING)
        self._cubes = {self._add(cube): cube for cube in scene.cubes}
        self.bodies = {cube.name: body for body, cube in self._cubes.items()}

    def _add(self, cube: Cube) -> int:
        simulation = self._simulation
        shape = simulation.createCollisionShape(pybullet.GEOM_BOX, halfExtents=[cube.size / 2] * 3)
        body = simulation.createMultiBody(
            DENSITY * cube.size**3, shape, cube_look(simulation, cube), *cube_pose(cube)
        )
        simulation.changeDynamics(body, -1, lateralFriction=1.0, frictionAnchor=1)
        return body

    def move_arm(self, start: np.ndarray, end: np.ndarray) -> None:
        for pose in np.linspace(start, end, TICKS + 1)[1:].tolist():
            self.arm.drive_to(pose)
            self._simulation.stepSimulation()

    def move_by_hand(self, moved: Cube) -> None:
        """What a person reaching into the scene does. Only disturbances use it."""
        self._simulation.resetBasePositionAndOrientation(self.bodies[moved.name], *cube_pose(moved))

    def scene(self) -> Scene:
        cubes = []
        for body, cube in self._cubes.items():
            (x, y, z), orientation = self._simulation.getBasePositionAndOrientation(body)
            cubes.append(Cube(cube.name, x, y, z, _face_yaw(orientation), cube.size))
        gripped = self.arm.gripped_body()
        return Scene(tuple(cubes), self._cubes[gripped].name if gripped in self._cubes else None)


def _face_yaw(orientation: tuple[float, ...]) -> float:
    """The heading of a box's side face, within ±45°, whichever face it has fallen on."""
    axes = np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3)).T
    x, y, _ = axes[np.abs(axes[:, 2]).argmin()]
    return float((np.arctan2(y, x) + np.pi / 4) % (np.pi / 2) - np.pi / 4)
