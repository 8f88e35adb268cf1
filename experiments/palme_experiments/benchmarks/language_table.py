"""Language-Table on one core, beside upstream's environment where that is installed."""

import contextlib
import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from palme_envs.language_table import board, goals
from palme_envs.language_table.physics import Physics, PhysicsState, poses_of
from palme_envs.language_table.upstream import make_upstream
from palme_envs.robots import ROBOTS
from palme_envs.simulation import Simulation
from palme_experiments.benchmarks.measure import Row, row, seconds
from palme_policies import Agent

_EPISODES, _STARTS = 12, 100
_PUSH, _PUSH_STEP, _CONTACT, _NUDGE = 0.1, 0.02, 0.033, 0.001  # metres


@contextlib.contextmanager
def _quiet_standard_output() -> Iterator[None]:
    """Upstream's pybullet client prints from C, which would spoil the JSON."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _expert_episodes() -> list[list[np.ndarray]]:
    """The actions of busy episodes, so that most steps move a block."""
    agent, episodes = Agent.load("push", planner="oracle"), []
    with ROBOTS["push"].environment(task=goals.TO_BLOCK, frames=False) as environment:
        for seed in range(_EPISODES):
            (observation, _), actions, ended = environment.reset(seed=seed), list[np.ndarray](), False
            agent.reset()
            while not ended:
                actions.append(agent.act(observation))
                observation, _, success, late, _ = environment.step(actions[-1])
                ended = success or late
            episodes.append(actions)
    return episodes


def _rates(environment: gymnasium.Env, episodes: list[list[np.ndarray]]) -> tuple[float, float]:
    """Steps and resets a second, each with its frame."""
    environment.reset(seed=len(episodes))
    stepping = resetting = 0.0
    for seed, actions in enumerate(episodes):
        start = time.perf_counter()
        environment.reset(seed=seed)
        middle = time.perf_counter()
        for action in actions:
            environment.step(action)
        stepping, resetting = stepping + time.perf_counter() - middle, resetting + middle - start
    return sum(map(len, episodes)) / stepping, len(episodes) / resetting


def _upstream_layout(upstream: Any) -> np.ndarray:
    state, layout = upstream.compute_state(), np.zeros((board.KINDS, 4))
    for block in board.EIGHT:
        key = f"block_{board.NAMES[block].replace(' ', '_')}"
        layout[block] = (1, *state[f"{key}_translation"], *state[f"{key}_orientation"])
    return layout


def _push_gaps(environment: gymnasium.Env, seed: int) -> tuple[float, float]:
    """How far from upstream's the nearest block ends: in ours, and in upstream with the push 1 mm aside."""
    upstream: Any = environment.unwrapped.upstream  # type: ignore[attr-defined]
    observation, _ = environment.reset(seed=seed)
    layout, pusher = _upstream_layout(upstream), observation["effector_target_translation"]
    distance, block = goals.by_distance(layout, pusher)[0]
    direction = (board.centres(layout)[block] - pusher) / distance
    travel = distance - _CONTACT + _PUSH
    actions = np.tile(direction * travel / (steps := round(travel / _PUSH_STEP)), (steps + 3, 1))
    actions[steps:] = 0

    ours = Physics()
    ours.restore(PhysicsState(poses_of(layout), tuple(observation["effector_translation"].tolist())))
    for target in pusher + actions.cumsum(0):
        ours.step(tuple(target.clip(*board.WORKSPACE).tolist()))
    ours.close()
    ends = []
    for nudge in (0, _NUDGE):
        if nudge:
            environment.reset(seed=seed)
        for action in (actions[0] + nudge * direction[::-1] * (1, -1), *actions[1:]):
            environment.step(action)
        ends.append(board.centres(_upstream_layout(upstream))[block])
    return float(board.length(board.centres(ours.layout)[block] - ends[0])), float(
        board.length(ends[1] - ends[0])
    )


def measure() -> list[Row]:
    episodes = _expert_episodes()
    with ROBOTS["push"].environment(task=goals.TO_BLOCK) as ours:
        steps, resets = _rates(ours, episodes)
    name = "Language-Table, eight blocks, 320×180"
    if not importlib.util.find_spec("language_table"):
        empty = Simulation()
        limit = 1 / seconds(lambda: empty.photograph(board.CAMERA, board.FRAME_SIZE))
        beside = "pybullet's frames of an empty scene"
        return [row(name, steps, "steps/s", beside, limit), row(name, resets, "resets/s", beside, limit)]
    with _quiet_standard_output(), make_upstream(goals.TO_BLOCK) as upstream:
        their_steps, their_resets = _rates(upstream, episodes)
        between, within = zip(*(_push_gaps(upstream, seed) for seed in range(_STARTS)), strict=True)
    rows = [
        row(name, steps, "steps/s", "upstream", their_steps),
        row(name, resets, "resets/s", "upstream", their_resets),
    ]
    for label, summary in ("median", statistics.median), ("mean", statistics.mean):
        gap = f"a block's {label} distance from upstream's after a 10 cm push, {_STARTS} starts"
        rows.append(row(gap, 1e3 * summary(between), "mm", "upstream, nudged 1 mm", 1e3 * summary(within)))
    return rows
