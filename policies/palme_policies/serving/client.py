"""An agent that runs behind an openpi server, ours or another."""

import os
from collections import deque
from types import SimpleNamespace
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from palme_encoders.errors import InputError
from palme_envs.grammar import Plan
from palme_envs.robots import Robot
from palme_policies.agent import Agent
from palme_policies.interfaces import Observation, ServerLost, declared
from palme_policies.serving.wire import MAX_MESSAGE_BYTES, key_header, pack, request_key, unpack

_PATIENCE = 300  # seconds for one reply


class RemoteAgent(Agent):
    """It sends the key in PALME_API_KEY, if there is one."""

    def __init__(self, url: str, robot: Robot) -> None:
        if "@" in urlsplit(url).netloc:
            raise InputError("The URL would be recorded, so it must hold no password. Set PALME_API_KEY.")
        self._url, self._robot, key = url, robot, os.environ.get("PALME_API_KEY")
        headers = {"Authorization": key_header(key)} if key else {}
        try:
            self._socket = connect(
                url, additional_headers=headers, compression=None, max_size=MAX_MESSAGE_BYTES, proxy=None
            )
            self.metadata = unpack(self._socket.recv(_PATIENCE))
        except InvalidStatus as error:
            reason = bytes(error.response.body or b"").decode(errors="replace").strip()[:200]
            raise InputError(f"{url} refused with status {error.response.status_code}: {reason}") from None
        except (OSError, ValueError, WebSocketException) as error:
            raise InputError(f"Cannot connect to {url}: {error}") from None
        usual = ("rgb", robot.reckoning.position if robot.reckoning else "state")
        inputs = tuple(self.metadata.get("inputs", usual))
        self.planner: Any = SimpleNamespace(inputs=tuple(self.metadata.get("planner_inputs", inputs)))
        self.policy: Any = SimpleNamespace(inputs=inputs)
        self.retries = self.metadata.get("retries", 0)
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def reset(self) -> None:
        super().reset()
        self._is_new, self._plans = True, deque[Plan]()
        self._reply: dict[str, Any] = {}  # until its plans have been followed and its action taken

    @property
    def says_done(self) -> bool:
        return bool(self.metadata.get("says_done"))

    def model_hash(self) -> str | None:
        return self.metadata.get("model_hash")

    def policy_hash(self) -> str | None:
        return self.metadata.get("policy_hash")

    def move(self, observation: Observation) -> np.ndarray | None:
        """The first of the reply's actions, once the plans that came with it have been followed."""
        if not self._reply:
            self._reply = self._ask(observation)
            plans = self._reply.get("plans", ())
            self._plans.extend(Plan(**plan | {"skills": tuple(plan["skills"])}) for plan in plans)
        self.ending = None if self._plans else self._reply.get("ending")
        if self._plans:
            return None
        actions, self._reply = self._reply["actions"], {}
        return None if self.done else np.array(actions[0], np.float32)

    def remaining_plan(self) -> Plan | None:
        return self._plans.popleft()

    def follow(self, plan: Plan) -> None:
        self.plan = plan
        if self._plans or not self._reply.get("ending"):
            self.steps += plan.skills[:1]

    def _ask(self, observation: Observation) -> dict[str, Any]:
        sensed, reckoning = declared(observation, self.policy), self._robot.reckoning
        if reckoning and reckoning.position in sensed and "state" not in sensed:
            sensed["state"] = sensed.pop(reckoning.position)
        request = {request_key(key): value for key, value in sensed.items()}
        try:
            self._socket.send(pack({"prompt": observation["instruction"], "reset": self._is_new, **request}))
            message = self._socket.recv(_PATIENCE)
        except (OSError, WebSocketException) as error:
            self._socket.close()  # or a late reply would answer the next request
            raise ServerLost(f"{self._url} stopped answering: {error}") from None
        if isinstance(message, str):
            raise InputError(f"{self._url} answered: {message}")
        self._is_new, reply = False, unpack(message)
        if np.shape(reply.get("actions", ()))[1:] != (self._robot.action_size,):
            raise InputError(f"{self._url} must reply with actions of shape [n, {self._robot.action_size}].")
        return reply
