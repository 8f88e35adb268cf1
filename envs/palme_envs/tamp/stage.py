"""Still frames without physics, for datasets and questions.

The arm's meshes take 95% of a frame's time, and it is at home whenever a planner looks. So it is
drawn once for each opening of the fingers, and only the cubes are drawn for each scene.
"""

import contextlib
import functools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from palme_envs.camera import Camera
from palme_envs.panda import FULL_OPENING
from palme_envs.simulation import Picture, Simulation
from palme_envs.tamp.scene import CAMERA, FRAME_SIZE, HOME, Cube, Scene
from palme_envs.tamp.views import VIEW_KEYS, VIEW_SIZE, rig
from palme_envs.tamp.world import World, cube_look, cube_pose

_SCENES_PER_RESET = 500  # pybullet keeps a record of every removed body, and slows down
_RIG = rig()


class Stage:
    def __init__(self, frame_size: tuple[int, int] = FRAME_SIZE) -> None:
        self._frame_size = frame_size
        self._room, self._cubes = Simulation(), Simulation()
        self._arm = World(self._room, Scene(())).arm
        self._backgrounds: dict[float, Picture] = {}
        self._looks: dict[tuple[str, float], int] = {}
        self._drawn = 0

    def frame(self, scene: Scene) -> np.ndarray:
        return self.sense(scene, ("rgb",))["rgb"]

    def sense(self, scene: Scene, keys: Collection[str]) -> dict[str, np.ndarray]:
        """Those of the environment's cameras and masks that `keys` names."""
        sensed = self.views(scene, _RIG) if set(keys) & set(VIEW_KEYS) else {}
        if "rgb" in keys or "masks" in keys:
            with self._placed(scene) as bodies:
                cubes = self._cubes.photograph(CAMERA, self._frame_size)
            picture = cubes.over(self._background(scene[scene.held].size if scene.held else FULL_OPENING))
            sensed["rgb"] = picture.rgb
            if "masks" in keys:
                sensed["masks"] = picture.masks(bodies)
        return {key: sensed[key] for key in keys if key in sensed}

    def views(self, scene: Scene, cameras: Sequence[Camera]) -> dict[str, np.ndarray]:
        """The cubes alone, on an endless table: the arm is not drawn."""
        with self._placed(scene) as bodies:
            pictures = [self._cubes.photograph(camera, VIEW_SIZE) for camera in cameras]
        masks = np.stack([picture.masks(bodies) for picture in pictures])
        views = np.repeat(self._bare_table[None], len(cameras), 0)
        views[masks > 0] = np.stack([picture.rgb for picture in pictures])[masks > 0]
        matrices = np.array([camera.matrix(VIEW_SIZE) for camera in cameras], np.float32)
        return {"views": views, "cameras": matrices, "view_masks": masks}

    @functools.cached_property
    def _bare_table(self) -> np.ndarray:
        frame = self._background(FULL_OPENING).rgb
        return np.full((*VIEW_SIZE[::-1], 3), frame[len(frame) // 2, 0])

    @contextlib.contextmanager
    def _placed(self, scene: Scene) -> Iterator[list[int]]:
        if self._drawn % _SCENES_PER_RESET == 0:
            self._cubes.resetSimulation()
            self._looks.clear()
        self._drawn += 1
        bodies = [self._cubes.createMultiBody(0, -1, self._look(c), *cube_pose(c)) for c in scene.cubes]
        yield bodies
        for body in bodies:
            self._cubes.removeBody(body)

    def _look(self, cube: Cube) -> int:
        if (cube.colour, cube.size) not in self._looks:
            self._looks[cube.colour, cube.size] = cube_look(self._cubes, cube)
        return self._looks[cube.colour, cube.size]

    def _background(self, opening: float) -> Picture:
        opening = round(opening, 3)
        if opening not in self._backgrounds:
            self._arm.teleport(HOME, opening)
            self._backgrounds[opening] = self._room.photograph(CAMERA, self._frame_size)
        return self._backgrounds[opening]


shared_stage = functools.cache(Stage)
