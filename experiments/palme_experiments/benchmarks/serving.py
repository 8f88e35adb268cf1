"""`palme serve` beside the same agent in process, with one client and with many."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import psutil

from palme_envs.robots import ROBOTS
from palme_experiments.benchmarks.measure import PALME, Row, row
from palme_policies import Agent
from palme_policies.serving.client import RemoteAgent

_ROBOT, _EPISODES, _CLIENTS, _SECONDS = "language-table", 4, 16, 60


class _Step(NamedTuple):
    observation: dict[str, Any]
    action: np.ndarray
    plans: bool


def _record(agent: Agent, seed: int) -> Iterator[_Step]:
    with ROBOTS[_ROBOT].environment() as world:
        observation, _ = world.reset(seed=seed)
        agent.reset()
        while not agent.done:
            action = agent.act(observation)
            yield _Step(observation, action, bool(agent.new_plans))
            observation = world.step(action)[0]


def _replay(agent: Agent, steps: Sequence[_Step]) -> Iterator[tuple[bool, float]]:
    """Whether each step plans, and its milliseconds."""
    agent.reset()
    for step in steps:
        start = time.perf_counter()
        action = agent.act(step.observation)
        yield step.plans, 1000 * (time.perf_counter() - start)
        if not np.array_equal(action, step.action):
            raise AssertionError("An action differs from the one that was recorded in process.")


def _alone(local: Agent, remote: Agent, episodes: list[list[_Step]]) -> list[Row]:
    times: dict[tuple[Agent, bool], list[float]] = {}
    for steps, agent in itertools.product(episodes * 3, (local, remote)):
        for plans, milliseconds in _replay(agent, steps):
            times.setdefault((agent, plans), []).append(milliseconds)
    medians = {key: statistics.median(values) for key, values in times.items()}
    return [
        row(f"a served step that {name}", medians[remote, plans], "ms", "in process", medians[local, plans])
        for name, plans in (("plans", True), ("only pushes", False))
    ]


def _crowded(url: str, server: psutil.Process, local: Agent, episodes: list[list[_Step]]) -> list[Row]:
    start = time.perf_counter()

    def client(number: int) -> int:
        with RemoteAgent(url, ROBOTS[_ROBOT]) as agent:
            turns = itertools.cycle(episodes[number % _EPISODES :] + episodes[: number % _EPISODES])
            steps = itertools.chain.from_iterable(_replay(agent, episode) for episode in turns)
            return sum(
                1 for _ in itertools.takewhile(lambda _: time.perf_counter() < start + _SECONDS, steps)
            )

    with ThreadPoolExecutor(_CLIENTS) as threads:
        counts, memory = threads.map(client, range(_CLIENTS)), []
        for _ in range(5):
            time.sleep(_SECONDS / 5 - 0.1)
            memory.append(server.memory_info().rss / 2**20)
        rate = sum(counts) / _SECONDS
    own = 1000 / statistics.mean(time for steps in episodes for _, time in _replay(local, steps))
    name = f"{_CLIENTS} clients for {_SECONDS} s, each action checked"
    return [
        row(name, rate, "steps/s", "one agent in process", own),
        row("the server's memory at the end of that", memory[-1], "MiB", "after a fifth of it", memory[0]),
    ]


def measure() -> list[Row]:
    with psutil.Popen([*PALME, "serve", _ROBOT, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            local = Agent.load(_ROBOT)
            episodes = [list(_record(local, seed)) for seed in range(_EPISODES)]
            url = server.stdout.readline().split()[-1]
            with RemoteAgent(url, ROBOTS[_ROBOT]) as remote:
                rows = _alone(local, remote, episodes)
            return rows + _crowded(url, server, local, episodes)
        finally:
            server.terminate()
