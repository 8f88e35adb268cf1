"""The public Language-Table environment, behind Gymnasium's interface and our observations."""

import pkgutil
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from palme_envs.errors import TaskError
from palme_envs.instructions import InstructionSpace
from palme_envs.language_table import goals

Observation = dict[str, Any]
_REWARDS = {
    goals.TO_BLOCK: "block2block:BlockToBlockReward",
    goals.TO_PLACE: "block2absolutelocation:BlockToAbsoluteLocationReward",
    goals.ALONG: "block2relativelocation:BlockToRelativeLocationReward",
    goals.BESIDE: "block2block_relative_location:BlockToBlockRelativeLocationReward",
    goals.SEPARATE: "separate_blocks:SeparateBlocksReward",
}


def instruction_text(instruction: str | np.ndarray) -> str:
    """Upstream's instructions are UTF-8 bytes, padded with zeros."""
    return (
        instruction
        if isinstance(instruction, str)
        else bytes(instruction.astype(np.uint8)).rstrip(b"\0").decode()
    )


class UpstreamEnv(gymnasium.Env[Observation, np.ndarray]):
    """Wraps a `language_table.environments.language_table.LanguageTable` that the caller has made."""

    def __init__(self, upstream: Any) -> None:
        self.upstream = upstream

        def box(space: Any) -> spaces.Box:
            return spaces.Box(space.low, space.high, dtype=space.dtype)

        self.action_space = box(upstream.action_space)
        boxes = {key: box(space) for key, space in upstream.observation_space.spaces.items()}
        self.observation_space = spaces.Dict({**boxes, "instruction": InstructionSpace()})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            np.random.seed(seed % 2**32)  # some of its wordings draw from NumPy's global generator
            self.upstream.seed(seed % 2**32)
        return self._observation(self.upstream.reset()), {"success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        observation, reward, done, _ = self.upstream.step(action)
        return (
            self._observation(observation),
            float(reward > 0),
            bool(done),
            False,
            {"success": bool(reward > 0)},
        )

    @staticmethod
    def _observation(observation: Observation) -> Observation:
        instruction = observation["instruction"]  # None where the environment has no task
        return {**observation, "instruction": "" if instruction is None else instruction_text(instruction)}

    def close(self) -> None:
        self.upstream.pybullet_client.disconnect()


def make_upstream(task: str) -> gymnasium.Env:
    """One of its five families under its protocol: eight blocks, 200 steps. Its package must be installed."""
    if task not in _REWARDS:
        raise TaskError(f"Upstream has no task {task!r}. Choose from: {', '.join(_REWARDS)}.")
    try:
        table, sets, reward = (
            pkgutil.resolve_name(f"language_table.environments.{name}")
            for name in (
                "language_table:LanguageTable",
                "blocks:LanguageTableBlockVariants",
                f"rewards.{_REWARDS[task]}",
            )
        )
    except ImportError as error:
        raise TaskError(
            f"This needs the package google-research/language-table beside palme: {error}"
        ) from None
    upstream = table(sets.BLOCK_8, reward_factory=reward, seed=0)
    return gymnasium.wrappers.TimeLimit(UpstreamEnv(upstream), goals.COMMAND_STEPS)
