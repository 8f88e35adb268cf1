"""Planners, low-level policies and the closed-loop agent."""

from palme_envs.grammar import Plan
from palme_policies.agent import Agent
from palme_policies.interfaces import Planner, Policy, Query
lazy from palme_policies.push.policy import PushPolicy  # JAX takes a second to import

__all__ = ["Agent", "Plan", "Planner", "Policy", "PushPolicy", "Query"]
