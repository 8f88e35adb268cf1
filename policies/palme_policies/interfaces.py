"""What planners and policies are. Each gets only the observation keys that its `inputs` names."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from palme_encoders.errors import InputError
from palme_envs.grammar import Plan
from palme_envs.language_table.skills import Pusher

Observation = Mapping[str, Any]


class ServerLost(ConnectionError):
    """A remote agent cannot be reached any more."""


class Query(NamedTuple):
    goal: str
    observation: Observation
    history: tuple[str, ...] = ()


class Planner(Protocol):
    """May also have `plan_batch(queries)`, and `answer_batch(queries)` for questions."""

    @property
    def inputs(self) -> tuple[str, ...]: ...

    def plan(self, goal: str, observation: Observation, history: tuple[str, ...]) -> Plan:
        """The skills that remain, none once the goal is reached, or a refusal."""


class Policy(Protocol):
    """May also have `new_episode()`, which an agent calls when it is reset."""

    @property
    def inputs(self) -> tuple[str, ...]: ...

    def start(self, skill: str) -> None: ...

    def act(self, observation: Observation) -> np.ndarray | None:
        """The next action, or None once the skill has ended."""


def canonical(text: str) -> str:
    """Letter case, spacing and final punctuation never change what is asked."""
    return " ".join(text.casefold().split()).rstrip(" .!?")


def declared(observation: Observation, reader: Planner | Policy | Pusher) -> dict[str, Any]:
    if missing := [key for key in reader.inputs if key not in observation]:
        raise InputError(
            f"{type(reader).__name__} needs {', '.join(missing)}, "
            f"but the observation has only {', '.join(observation)}."
        )
    return {key: observation[key] for key in reader.inputs}
