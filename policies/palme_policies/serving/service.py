"""One robot's agent, as requests and replies. Each connection has a history of its own."""

import dataclasses
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from palme_encoders.errors import InputError
from palme_envs.robots import with_senses
from palme_policies.agent import Agent
from palme_policies.interfaces import canonical
from palme_policies.loading import PLANNERS, default_policy, load_planner, load_robot, policy_maker
from palme_policies.serving.wire import request_key

MAX_PROMPT_CHARACTERS, MAX_IMAGE_PIXELS = 2000, 2048 * 2048


class Service:
    def __init__(
        self,
        environment: str = "language-table",
        model: str | Path = "small",
        planner: str = "model",
        policy: str | Path | None = None,
        retries: int | None = None,
    ) -> None:
        """As `Agent.load`. It takes one simulated step, so that no client waits for a compilation."""
        self.robot, self._retries, self._planner_name = load_robot(environment), retries, planner
        self._planner = load_planner(planner, self.robot, model)
        policy = str(policy or default_policy(self.robot, planner))
        self._make_policy = policy_maker(policy, self.robot)
        agent = self.agent()
        self.inputs = tuple(dict.fromkeys((*agent.planner.inputs, *agent.policy.inputs)))
        with self.robot.environment(task=self.robot.tasks[0]) as world:
            example = with_senses(world, world.reset(seed=0)[0], self.inputs)
        agent.act(example)
        self.shapes = {key: np.shape(example[key]) for key in self.inputs}
        self.needs_whole_frame = "rgb" in agent.policy.inputs
        self.metadata = {
            "environment": environment,
            "inputs": self.inputs,
            "action_size": self.robot.action_size,
            "says_done": agent.says_done,
            "planner_inputs": agent.planner.inputs,
            "policy_inputs": agent.policy.inputs,
            "model_hash": agent.model_hash(),
            "policy_hash": agent.policy_hash(),
            "retries": agent.retries,
        }

    def agent(self) -> Agent:
        # A user's planner may keep state, or not bear threads.
        shared = self._planner_name in PLANNERS
        planner = self._planner if shared else load_planner(self._planner_name, self.robot)
        return Agent(planner, self._make_policy(), self.robot, retries=self._retries)


class Conversation:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._begin()

    def _begin(self) -> None:
        self._agent, reckoning = self._service.agent(), self._service.robot.reckoning
        self._reckoning = reckoning() if reckoning else None

    def reply(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """A malformed request changes nothing."""
        started, reset = time.perf_counter(), request.get("reset", False)
        if not isinstance(reset, int):
            raise InputError("reset is true or false.")
        observation: dict[str, Any] = {"instruction": _prompt(request), **self._sensed(request)}
        if reset:
            self._begin()
        agent, reckoning = self._agent, self._reckoning
        action = np.asarray(agent.act(reckoning.complete(observation) if reckoning else observation), "f4")
        if reckoning:
            reckoning.moved(action)
        return {
            "actions": action[None],
            "skill": None if agent.done else agent.steps[-1],
            "done": agent.done,
            "ending": agent.ending,
            "refusal": agent.refusal,
            "plans": [dataclasses.asdict(plan) for plan in agent.new_plans],
            "server_timing": {"infer_ms": 1000 * (time.perf_counter() - started)},
        }

    def _sensed(self, request: Mapping[str, Any]) -> dict[str, np.ndarray]:
        shapes, reckoning = self._service.shapes, self._reckoning
        names = {key: request_key(key) for key in shapes}
        if reckoning and "state" not in shapes:
            if names.get(reckoning.position) not in (None, *request):
                names[reckoning.position] = request_key("state")
            if names.get(reckoning.target) not in (None, *request):
                del names[reckoning.target]
        if missing := [name for name in names.values() if name not in request]:
            raise InputError(f"The request lacks {', '.join(missing)}.")
        sensed = {key: _numbers(request[name], name) for key, name in names.items()}
        for key, values in sensed.items():
            if key == "rgb":
                _check_image(values, shapes[key] if self._service.needs_whole_frame else None)
            elif values.shape != shapes[key]:
                raise InputError(f"{names[key]} has the shape {shapes[key]}, not {values.shape}.")
        return sensed


def _prompt(request: Mapping[str, Any]) -> str:
    prompt = request.get("prompt")
    prompt = prompt.item() if isinstance(prompt, np.ndarray) and prompt.size == 1 else prompt
    if isinstance(prompt, str) and len(prompt) > MAX_PROMPT_CHARACTERS:
        raise InputError(
            f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT_CHARACTERS:,}."
        )
    if not isinstance(prompt, str) or not canonical(prompt):
        raise InputError("The request needs a prompt: the goal, as text.")
    return prompt


def _numbers(value: Any, name: str) -> np.ndarray:
    try:
        values = np.asarray(value)
    except ValueError:  # ragged lists
        values = np.asarray(None)
    if values.dtype.kind not in "biuf" or (values.dtype.kind == "f" and not np.isfinite(values).all()):
        raise InputError(f"{name} is an array of finite numbers.")
    return values


def _check_image(image: np.ndarray, camera: tuple[int, ...] | None) -> None:
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
        raise InputError(f"observation/image is height × width × 3 uint8, not {image.shape} {image.dtype}.")
    height, width, _ = image.shape
    if height * width > MAX_IMAGE_PIXELS:
        raise InputError(f"The image has {width} × {height} pixels; the limit is {MAX_IMAGE_PIXELS:,}.")
    if camera and not math.isclose(width / height, camera[1] / camera[0], rel_tol=0.02):
        raise InputError(
            f"The policy needs the camera's whole frame, unpadded: {camera[1]} × {camera[0]}, or in that "
            f"proportion. This one is {width} × {height}."
        )
