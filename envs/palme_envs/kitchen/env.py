"""`palme/Kitchen-v0`."""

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
from palme_envs.kitchen import problems
from palme_envs.kitchen.mishaps import Failures, Person
from palme_envs.kitchen.room import BASE_STEP, FRAME_SIZE, HOME
from palme_envs.kitchen.scene import STATE_SHAPE
from palme_envs.kitchen.wordings import word_goal
from palme_envs.kitchen.world import World, look
from palme_envs.simulation import Simulation

_ACTION = (*ARM_ACTION, "base x", "base y", "base yaw")
_REACH = np.array([[0.28, -0.45, -0.1, -1.6], [0.74, 0.45, 0.45, 1.6]])
_FREE_FLOOR = np.array([[-0.6, -0.5, -4], [0.6, 0.5, 4]])
_MAX_STEPS = 3000
_FAILURES_WHEN_DISTURBED = 0.2
_VIDEO_CAMERA = Camera(eye=(0.3, -2.3, 3.0), target=(-0.05, 0.0, -0.1), vertical_fov_degrees=46.0, far=8.0)
_VIDEO_SIZE = (480, 432)

Observation = dict[str, Any]


class KitchenEnv(gymnasium.Env[Observation, np.ndarray]):
    """Fetch a thing (`fetch`), one that is hidden (`drawer`), or move several (`multi`); or `free`.

    `failures` is the chance that a grip slips or a drive stalls: by default 0, and 0.2 with `disturb`.
    With `frames=False` observations leave out `rgb`; `frame()` still gives it.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        task: str = "fetch",
        disturb: bool = False,
        failures: float | None = None,
        held_out: bool = False,
        frames: bool = True,
        render_mode: str | None = None,
    ) -> None:
        if task not in problems.TASKS:
            raise TaskError(
                f"Unknown task {task!r} for the kitchen. Choose from: {', '.join(problems.TASKS)}."
            )
        self._chance = _FAILURES_WHEN_DISTURBED * disturb if failures is None else failures
        if not 0 <= self._chance <= 1:
            raise TaskError(f"`failures` is a chance from 0 to 1, not {failures}.")
        self._task, self._disturb, self._held_out = task, disturb, held_out
        self._frames, self.render_mode = frames, render_mode
        self.action_space = spaces.Box(-1, 1, (len(_ACTION),), np.float32)
        self.observation_space = spaces.Dict(
            instruction=InstructionSpace(),
            effector=spaces.Box(-4, 4, (5,), np.float32),
            effector_target=spaces.Box(-4, 4, (4,), np.float32),
            base_target=spaces.Box(-4, 4, (3,), np.float32),
            state=spaces.Box(-4, 4, STATE_SHAPE, np.float32),
            goal=spaces.MultiDiscrete(problems.GOAL_SIZES),
        )
        if frames:
            self.observation_space["rgb"] = spaces.Box(0, 255, (*FRAME_SIZE[::-1], 3), np.uint8)
        self._simulation = Simulation()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**32)) if seed is None else seed
        scene, self._goal = problems.draw_problem(self._task, seed)
        random = Random(f"episode {seed}")
        self._person = Person(scene, self._goal, random) if self._disturb else None
        self._failures = Failures(self._chance, random)
        wording = Random(f"wording {seed}")
        self._instruction = word_goal(self._goal, wording, self._held_out) if self._goal else ""
        self._world = World(self._simulation, scene)
        self._scene, self._targets, self._steps = self._world.scene(), np.append(HOME, scene.base), 0
        return self._observe(), {"success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        start = self._targets
        action = self._failures.applied_to(read_action(action, _ACTION), start[:4])
        hand = command_arm(self._world.arm, start[:4], action, _REACH)
        self._targets = np.append(hand, np.clip(start[4:] + action[5:] * BASE_STEP, *_FREE_FLOOR))
        self._world.move(start, self._targets)
        self._scene = self._world.scene()
        self._steps += 1
        info: dict[str, Any] = {}
        if self._person and (change := self._person.interfere(self._scene, hand)):
            self._world.change_by_hand(self._scene, change[0])
            (self._scene, info["disturbance"]), self._person = change, None
        raised = hand[2] > HOME[2] - 0.03
        success = info["success"] = bool(raised and self._goal and self._goal.holds_in(self._scene))
        truncated = self._goal is not None and self._steps >= _MAX_STEPS
        return self._observe(), float(success), success, truncated, info

    def _observe(self) -> Observation:
        observation = {
            "instruction": self._instruction,
            "effector": np.array(self._world.arm.sense(), np.float32),
            "effector_target": self._targets[:4].astype(np.float32),
            "base_target": self._targets[4:].astype(np.float32),
            "state": self._scene.to_state().clip(-4, 4),
            "goal": problems.encode_goal(self._goal),
        }
        return observation | {"rgb": self.frame()} if self._frames else observation

    def frame(self) -> np.ndarray:
        """What the head camera sees now."""
        return look(self._simulation, self._scene.base).rgb

    def render(self) -> Any:
        return self._simulation.photograph(_VIDEO_CAMERA, _VIDEO_SIZE).rgb if self.render_mode else None

    def positions(self) -> dict[str, np.ndarray]:
        """Each thing's true centre, for checks."""
        return {name: np.array(at[:3]) for name, at in self._scene.things.items()}

    def close(self) -> None:
        self._simulation.close()
