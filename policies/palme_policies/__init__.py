"""Planners, low-level policies and the closed-loop agent."""

from typing import TYPE_CHECKING, Any

from palme_envs.grammar import Plan
from palme_policies.agent import Agent
from palme_policies.interfaces import Planner, Policy, Query

if TYPE_CHECKING:
    from palme_policies.push.policy import PushPolicy

__all__ = ["Agent", "Plan", "Planner", "Policy", "PushPolicy", "Query"]


def __getattr__(name: str) -> Any:
    if name != "PushPolicy":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from palme_policies.push.policy import PushPolicy  # JAX takes a second to import

    return PushPolicy
