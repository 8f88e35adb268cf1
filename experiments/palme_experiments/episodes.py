"""One episode, told as it happens."""

from collections.abc import Callable, Mapping
from typing import Any

from palme_experiments.evaluation.episode import Episode
from palme_experiments.evaluation.rollout import Trial, make_environment, run_trials
from palme_policies import Agent
from palme_policies.loading import load_robot


def run_episode(
    agent: Agent,
    environment: str,
    options: Mapping[str, Any],
    seed: int,
    goal: str = "",
    report: Callable[[str], None] = lambda line: None,
) -> Episode:
    """`goal` replaces the environment's own instruction."""
    episode = Episode(seed=seed, goal=goal, environment=environment, options=dict(options))
    with make_environment(load_robot(environment), options, frames="rgb" in agent.policy.inputs) as world:
        run_trials([Trial(world, agent, episode, report)], crashes_fail=False)
    return episode
