"""`palme/Tamp-v0`."""

from collections.abc import Collection
from random import Random
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from palme_envs.arm_world import command_arm, read_action
from palme_envs.camera import Camera
from palme_envs.effector import ARM_ACTION, CONTROL_HZ
from palme_envs.errors import TaskError
from palme_envs.instructions import InstructionSpace
from palme_envs.simulation import Simulation
from palme_envs.tamp import problems
from palme_envs.tamp.disturbance import Disturbance
from palme_envs.tamp.scene import CAMERA, FRAME_SIZE, HOME, MAX_CUBES, STATE_FEATURES
from palme_envs.tamp.stage import shared_stage
from palme_envs.tamp.views import VIEW_KEYS, sensor_spaces
from palme_envs.tamp.wordings import word_goal
from palme_envs.tamp.world import World

_REACH = np.array([[0.28, -0.4, 0.01, -1.6], [0.74, 0.4, 0.45, 1.6]])
_MAX_STEPS = 1000
_VIDEO_CAMERA = Camera(eye=(1.9, 0.0, 0.95), target=(0.5, 0.0, 0.29), vertical_fov_degrees=29.0)
_VIDEO_SIZE = (480, 432)

Observation = dict[str, Any]


class TampEnv(gymnasium.Env[Observation, np.ndarray]):
    """Grasp a named cube (`p1`), stack one on another (`p2`), or pursue the caller's goal (`free`).

    With `frames=False` observations leave out `rgb`, which costs most of a step; `frame()` still gives it.
    `sensors` adds masks and further views to every observation; `sense()` gives them on demand.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        task: str = "p2",
        cubes: int | tuple[int, int] = problems.DEFAULT_CUBES,
        disturb: bool = False,
        frames: bool = True,
        frame_size: tuple[int, int] = FRAME_SIZE,
        render_mode: str | None = None,
        alike: bool = False,
        sensors: Collection[str] = (),
    ) -> None:
        if task not in problems.TASKS:
            raise TaskError(f"Unknown task {task!r} for TAMP. Choose from: {', '.join(problems.TASKS)}.")
        self._task, self._cubes, self._disturb = task, problems.cube_range(cubes), disturb
        self._frames, self._frame_size, self.render_mode = frames, frame_size, render_mode
        self.action_space = spaces.Box(-1, 1, (5,), np.float32)
        self.observation_space = spaces.Dict(
            instruction=InstructionSpace(),
            effector=spaces.Box(-4, 4, (5,), np.float32),
            effector_target=spaces.Box(-4, 4, (4,), np.float32),
            state=spaces.Box(-4, 4, (MAX_CUBES, STATE_FEATURES), np.float32),
            goal=spaces.MultiDiscrete([len(problems.GOAL_NAMES)] * 2),
        )
        if frames:
            self.observation_space["rgb"] = spaces.Box(0, 255, (frame_size[1], frame_size[0], 3), np.uint8)
        further = sensor_spaces(frame_size)
        if unknown := set(sensors) - further.keys() - self.observation_space.keys():
            raise TaskError(
                f"TAMP has no sensor {', '.join(sorted(unknown))}. Give a list from: {', '.join(further)}."
            )
        self._alike, self._sensors = alike, [key for key in further if key in sensors]
        for key in self._sensors:
            self.observation_space[key] = further[key]
        self._simulation = Simulation()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**32)) if seed is None else seed
        self._scene, self._goal = problems.draw_problem(self._task, seed, self._cubes, self._alike)
        random = Random(f"episode {seed}")
        self._instruction = word_goal(self._scene.spoken(self._goal), random) if self._goal else ""
        self._disturbance = Disturbance(self._scene, self._goal, random) if self._disturb else None
        self._world = World(self._simulation, self._scene)
        self._target, self._steps = HOME.copy(), 0
        return self._observe(), {"success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        start = self._target
        self._target = command_arm(self._world.arm, start, read_action(action, ARM_ACTION), _REACH)
        self._world.move_arm(start, self._target)
        self._scene = self._world.scene()
        self._steps += 1
        # Success needs the hand raised, so that a grasp has lifted its cube and a stack stands by itself.
        raised = self._world.arm.sense()[2] > HOME[2] - 0.03
        info: dict[str, Any] = {}
        if raised and not self._scene.held and np.abs(self._target - HOME).max() > 0.01:
            info = self._interfere()
        success = info["success"] = bool(raised and self._goal and self._goal.holds_in(self._scene.layout))
        truncated = self._goal is not None and self._steps >= _MAX_STEPS
        return self._observe(), float(success), success, truncated, info

    def _interfere(self) -> dict[str, Any]:
        moved = self._disturbance.restack(self._scene) if self._disturbance else None
        if moved is None:
            return {}
        self._world.move_by_hand(moved)
        self._scene, self._disturbance = self._world.scene(), None
        below = self._scene.layout.support(moved.name)
        return {"disturbance": f"someone puts the {moved.name} cube on the {below} cube"}

    def _observe(self) -> Observation:
        observation = {
            "instruction": self._instruction,
            "effector": np.array(self._world.arm.sense(), np.float32),
            "effector_target": self._target.astype(np.float32),
            "state": self._scene.to_state().clip(-4, 4),  # a cube swept off the table falls for ever
            "goal": problems.encode_goal(self._goal, self._scene),
        } | self.sense(self._sensors)
        return observation | {"rgb": self.frame()} if self._frames else observation

    def frame(self) -> np.ndarray:
        """What the robot's camera sees now."""
        return self._simulation.photograph(CAMERA, self._frame_size).rgb

    def sense(self, keys: Collection[str]) -> Observation:
        """Those of the further sensors that `keys` names."""
        wanted = [key for key in VIEW_KEYS if key in keys]
        sensed = shared_stage().sense(self._scene, wanted) if wanted else {}
        if "masks" in keys:
            picture = self._simulation.photograph(CAMERA, self._frame_size)
            sensed["masks"] = picture.masks(self._world.bodies.values())
        return sensed

    def render(self) -> Any:
        return self._simulation.photograph(_VIDEO_CAMERA, _VIDEO_SIZE).rgb if self.render_mode else None

    def positions(self) -> dict[str, np.ndarray]:
        """Each cube's true centre, for checks."""
        return {cube.name: np.array([cube.x, cube.y, cube.z]) for cube in self._scene.cubes}

    def close(self) -> None:
        self._simulation.close()
