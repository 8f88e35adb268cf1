"""Still frames without physics, for datasets and questions.

The arm's meshes take 95% of a frame's time, and it is at home whenever a planner looks. So it is
drawn once for each opening of the fingers, and only the cubes are drawn for each scene.
"""

import numpy as np

from palme_envs.panda import FULL_OPENING
from palme_envs.simulation import Picture, Simulation
from palme_envs.tamp.scene import CAMERA, FRAME_SIZE, HOME, Cube, Scene
from palme_envs.tamp.world import World, cube_look, cube_pose

_SCENES_PER_RESET = 500  # pybullet keeps a record of every removed body, and slows down


class Stage:
    def __init__(self, frame_size: tuple[int, int] = FRAME_SIZE) -> None:
        self._frame_size = frame_size
        self._room, self._cubes = Simulation(), Simulation()
        self._arm = World(self._room, Scene(())).arm
        self._backgrounds: dict[float, Picture] = {}
        self._looks: dict[tuple[str, float], int] = {}
        self._drawn = 0

    def frame(self, scene: Scene) -> np.ndarray:
        if self._drawn % _SCENES_PER_RESET == 0:
            self._cubes.resetSimulation()
            self._looks.clear()
        self._drawn += 1
        bodies = [self._cubes.createMultiBody(0, -1, self._look(c), *cube_pose(c)) for c in scene.cubes]
        cubes = self._cubes.photograph(CAMERA, self._frame_size)
        for body in bodies:
            self._cubes.removeBody(body)
        background = self._background(scene[scene.held].size if scene.held else FULL_OPENING)
        in_front = (cubes.bodies >= 0) & (cubes.depth < background.depth)
        frame = background.rgb.copy()
        frame[in_front] = cubes.rgb[in_front]
        return frame

    def _look(self, cube: Cube) -> int:
        if (cube.name, cube.size) not in self._looks:
            self._looks[cube.name, cube.size] = cube_look(self._cubes, cube)
        return self._looks[cube.name, cube.size]

    def _background(self, opening: float) -> Picture:
        opening = round(opening, 3)
        if opening not in self._backgrounds:
            self._arm.teleport(HOME, opening)
            self._backgrounds[opening] = self._room.photograph(CAMERA, self._frame_size)
        return self._backgrounds[opening]
