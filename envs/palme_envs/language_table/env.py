"""`palme/LanguageTable-v0`."""

import copy
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from palme_envs.camera import Camera
from palme_envs.errors import TaskError
from palme_envs.instructions import InstructionSpace
from palme_envs.language_table import board, goals, problems
from palme_envs.language_table.disturbance import displace
from palme_envs.language_table.goals import Goal
from palme_envs.language_table.layouts import Blocks
from palme_envs.language_table.physics import Physics, PhysicsState, poses_of, upright
from palme_envs.language_table.reckoning import next_target
from palme_envs.language_table.renderer import shared_renderer
from palme_envs.language_table.skills import MAX_COMMANDS, STEPS_A_COMMAND
from palme_envs.language_table.wordings import word_goal

_PATIENCE = 20  # steps for which a person waits for the robot to pause
_MAX_FRAME_SIDE = 4096
_VIDEO_CAMERA = Camera(eye=(1.0, 0.0, 0.8), target=(0.33, 0.0, 0.04), vertical_fov_degrees=37.0)
_VIDEO_SIZE = (480, 432)

Observation = dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """What an episode holds besides its physics."""

    seed: int
    goal: Goal
    instruction: str
    start: np.ndarray
    target: tuple[float, float]
    disturbance_due: bool
    steps: int = 0
    steps_at_goal: int = 0


@dataclass(frozen=True)
class Snapshot:
    physics: PhysicsState
    progress: Progress
    generator: np.random.Generator


class LanguageTableEnv(gymnasium.Env[Observation, np.ndarray]):
    """A long task, a command of one of upstream's families, or the caller's goal (`free`).

    With `frames=False` observations leave out `rgb`; `frame()` still gives it. `arm` draws the xArm in them.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": board.CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        task: str = "sort",
        blocks: Blocks = 8,
        disturb: bool = False,
        frames: bool = True,
        frame_size: tuple[int, int] = board.FRAME_SIZE,
        arm: bool = False,
        held_out: bool = False,
        render_mode: str | None = None,
    ) -> None:
        """`held_out` gives a long task a wording, or a command a pair of blocks, that training never had."""
        problems.check_task(task, blocks, held_out)
        if np.shape(frame_size) != (2,) or not all(
            side in range(1, _MAX_FRAME_SIDE + 1) for side in frame_size
        ):
            raise TaskError(
                f"frame_size is a width and a height from 1 to {_MAX_FRAME_SIDE}, not {frame_size!r}."
            )
        self._task, self._blocks, self._disturb, self._held_out = task, blocks, disturb, held_out
        self._frames, self._arm, self.render_mode = frames, arm, render_mode
        width, height = self._frame_size = int(frame_size[0]), int(frame_size[1])
        self.action_space = spaces.Box(-board.MAX_ACTION, board.MAX_ACTION, (2,), np.float32)
        low, high = (board.WORKSPACE + np.array([[-0.1], [0.1]])).astype(np.float32)
        self.observation_space = spaces.Dict(
            instruction=InstructionSpace(),
            effector_translation=spaces.Box(low, high),
            effector_target_translation=spaces.Box(low, high),
            state=spaces.Box(-4, 4, (board.KINDS, 4), np.float32),
            start=spaces.Box(-4, 4, (board.KINDS, 4), np.float32),
            goal=spaces.MultiDiscrete(list(goals.GOAL_SIZES)),
        )
        if frames:
            self.observation_space["rgb"] = spaces.Box(0, 255, (height, width, 3), np.uint8)
        self._physics = Physics()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**32)) if seed is None else seed
        random, is_long = Random(f"{self._task} {seed}"), self._task in goals.LONG_TASKS
        layout, pusher, goal = problems.draw_problem(
            self._task, random, self._blocks, self._held_out and not is_long
        )
        # As the observation holds it, so that the targets can be reckoned exactly from that and the actions.
        is_free, (x, y) = self._task == "free", pusher.astype(np.float32).tolist()
        instruction = "" if is_free else word_goal(goal, layout, random, self._held_out and is_long)
        self._physics.restore(PhysicsState(poses_of(layout), (x, y)))
        self._progress = Progress(seed, goal, instruction, layout, (x, y), self._disturb)
        return self._observe(), {"success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        action, progress = np.asarray(action, np.float64), self._progress
        if action.shape != (2,) or not np.isfinite(action).all():
            raise TaskError(
                f"An action is two finite numbers (changes to the target's x and y), not {action}."
            )
        x, y = next_target(progress.target, action).tolist()
        self._physics.step((x, y))
        reached = goals.holds(progress.goal, progress.start, self._physics.layout)
        steps, is_free = progress.steps + 1, progress.goal.task == "free"
        progress = replace(
            progress, target=(x, y), steps=steps, steps_at_goal=progress.steps_at_goal + reached
        )
        info: dict[str, Any] = {}
        waited = not action.any() or progress.steps_at_goal > _PATIENCE
        if progress.disturbance_due and (reached or is_free) and waited:
            info, progress = self._interfere(), replace(progress, disturbance_due=False)
        self._progress = progress
        success = info["success"] = reached and not progress.disturbance_due and "disturbance" not in info
        is_long = progress.goal.task in goals.LONG_TASKS
        truncated = not is_free and steps >= (
            MAX_COMMANDS * STEPS_A_COMMAND + 1 if is_long else goals.COMMAND_STEPS
        )
        return self._observe(), float(success), success, truncated, info

    def _interfere(self) -> dict[str, Any]:
        physics, progress = self._physics, self._progress
        random = Random(f"disturbance {progress.seed}")
        if not (moved := displace(progress.goal, progress.start, physics.layout, physics.pusher, random)):
            return {}
        block, pose = moved
        physics.restore(PhysicsState(physics.poses | {block: upright(*pose)}, physics.pusher))
        return {"disturbance": f"someone moves the {board.NAMES[block]}"}

    def _observe(self) -> Observation:
        observation = {
            "instruction": self._progress.instruction,
            "effector_translation": np.array(self._physics.pusher, np.float32),
            "effector_target_translation": np.array(self._progress.target, np.float32),
            "state": self._physics.layout.astype(np.float32),
            "start": self._progress.start.astype(np.float32),
            "goal": self._progress.goal.encode(),
        }
        return observation | {"rgb": self.frame()} if self._frames else observation

    def frame(self) -> np.ndarray:
        """What the robot's camera sees now."""
        renderer = shared_renderer(board.CAMERA, self._frame_size)
        return renderer.frame(self._physics.poses, self._physics.pusher, self._arm)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return shared_renderer(_VIDEO_CAMERA, _VIDEO_SIZE).frame(
            self._physics.poses, self._physics.pusher, arm=True
        )

    def positions(self) -> dict[str, np.ndarray]:
        """The true middle of each block's base, for checks."""
        return {board.NAMES[block]: np.array(pose[0]) for block, pose in self._physics.poses.items()}

    def get_state(self) -> Snapshot:
        """The whole state, task included. It can be pickled, and any Language-Table environment takes it."""
        return Snapshot(self._physics.state, self._progress, copy.deepcopy(self.np_random))

    def set_state(self, snapshot: Snapshot) -> Observation:
        """The same actions then give exactly what they gave after `get_state`."""
        self._physics.restore(snapshot.physics)
        self._progress, self.np_random = snapshot.progress, copy.deepcopy(snapshot.generator)
        return self._observe()

    def close(self) -> None:
        self._physics.close()
