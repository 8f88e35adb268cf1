"""One episode, told as it happens."""

from collections.abc import Callable, Mapping
from typing import Any

from palme_experiments.evaluation.episode import Episode
from palme_experiments.evaluation.rollout import Trial, make_environment, run_trials
from palme_policies import Agent
from palme_policies.interfaces import canonical
from palme_policies.loading import load_robot


def run_episode(
    agent: Agent,
    environment: str,
    options: Mapping[str, Any],
    seed: int,
    goal: str = "",
    report: Callable[[str], None] = lambda line: None,
    listen: Callable[[bool], str] = lambda ended: "",
) -> Episode:
    """`goal` replaces the environment's own instruction. `listen` is as in `Trial`."""
    episode = Episode(seed=seed, goal=goal, environment=environment, options=dict(options))
    with make_environment(load_robot(environment), options, frames="rgb" in agent.policy.inputs) as world:
        run_trials([Trial(world, agent, episode, report, listen)], crashes_fail=False)
    return episode


def typed_goal(ended: bool) -> str:
    """The next line of standard input. Once the agent has ended, empty lines are passed over."""
    while True:
        try:
            line = input("Goal (Ctrl-D ends): " if ended else "Enter to go on, or a new goal: ")
        except EOFError:
            print()
            return ""
        if canonical(line) or not ended:
            return line.strip() if canonical(line) else ""
