"""An episode again, from its seed and recorded actions alone."""

from collections.abc import Iterator
from typing import Any

import gymnasium

from palme_encoders.errors import InputError
from palme_experiments.evaluation.episode import Episode, digest
from palme_experiments.evaluation.rollout import make_environment
from palme_policies.loading import load_robot


def replay(
    episode: Episode, render: bool = False, frames: bool = False
) -> Iterator[tuple[gymnasium.Env, dict[str, Any]]]:
    """Yields the environment and its observation after the reset and each action, and checks the last."""
    if episode.environment is None:
        raise InputError("A question about a still frame has no actions to replay. Choose an executed row.")
    options = episode.options | ({"render_mode": "rgb_array"} if render else {})
    with make_environment(load_robot(episode.environment), options, frames) as environment:
        observation, _ = environment.reset(seed=episode.seed)
        yield environment, observation
        for action in episode.action_arrays():
            observation, *_ = environment.step(action)
            yield environment, observation
    if episode.actions and digest(observation) != episode.end_state:
        raise InputError(
            f"The replay of seed {episode.seed} ends in another state than the record. "
            "Was it recorded with another version of the environment or of pybullet?"
        )
