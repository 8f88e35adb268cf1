import asyncio
import contextlib
import http.client
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from types import SimpleNamespace
from urllib.parse import urlsplit

import gymnasium
import msgpack
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync import client, server

from palme_encoders.errors import InputError
from palme_envs.grammar import Plan
from palme_experiments.evaluation.episode import read_episodes
from palme_policies import Agent
from palme_policies.serving.server import Door, listening
from palme_policies.serving.service import Service
from palme_policies.serving.wire import MAX_MESSAGE_BYTES, pack, unpack


@contextlib.contextmanager
def running(service, **door):
    loop = asyncio.new_event_loop()
    context = listening(service, Door(port=0, **door))
    url = loop.run_until_complete(context.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield url
    finally:
        asyncio.run_coroutine_threadsafe(context.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@contextlib.contextmanager
def connected(url, **options):
    with client.connect(url, proxy=None, max_size=None, **options) as socket:
        assert "inputs" in unpack(socket.recv(60))

        def ask(message):
            socket.send(pack(message) if isinstance(message, dict) else message)
            reply = socket.recv(60)
            return reply if isinstance(reply, str) else unpack(reply)

        yield ask


def health(url):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status


@pytest.fixture(scope="module")
def service():
    return Service()


@pytest.fixture(scope="module")
def url(service):
    with running(service) as address:
        yield address


@pytest.fixture(scope="module")
def episodes():
    """For two seeds, each step's request and the action of an agent in this process."""
    agent, recorded = Agent.load("language-table"), []
    with gymnasium.make("palme/LanguageTable-v0", task="closest") as env:
        for seed in (0, 1):
            observation, steps = env.reset(seed=seed)[0], []
            agent.reset()
            while not agent.done:
                request = {
                    "prompt": observation["instruction"],
                    "observation/image": observation["rgb"],
                    "observation/state": observation["effector_translation"],
                }
                steps.append((request, agent.act(observation)))
                observation = env.step(steps[-1][1])[0]
            recorded.append(steps)
    return recorded


def follows(ask, steps):
    for request, action in steps:
        reply = ask(request)
        np.testing.assert_array_equal(reply["actions"], action[None], strict=True)
    return reply


def test_the_manuals_example_through_a_stand_in_for_the_client(url, episodes, monkeypatch):
    (request, action), *_ = episodes[0]
    (example,) = re.findall(
        "```python\n(.*?)```", (Path(__file__).parents[1] / "docs/serving.md").read_text(), re.S
    )
    with connected(url) as ask:
        stand_in = SimpleNamespace(WebsocketClientPolicy=lambda host, port: SimpleNamespace(infer=ask))
        monkeypatch.setitem(sys.modules, "openpi_client.websocket_client_policy", stand_in)
        exec(example, names := {"frame": request["observation/image"], "xy": request["observation/state"]})
    assert names["action"].shape == action.shape and names["reply"]["skill"].startswith("push")


def test_arrays_are_written_as_openpi_writes_them():
    array = {b"__ndarray__": True, b"data": b"\0\0\x80?\0\0\0@", b"dtype": "<f4", b"shape": [1, 2]}
    scalar = {b"__npgeneric__": True, b"data": 3, b"dtype": "|u1"}
    message = {"a": np.array([[1, 2]], "f4"), "b": np.uint8(3)}
    assert msgpack.unpackb(pack(message)) == {"a": array, "b": scalar}
    np.testing.assert_equal(unpack(msgpack.packb({"a": array, "b": scalar})), message)


def test_damaged_messages_are_read_or_refused():
    random, whole = Random(0), pack({"prompt": "go", "a": np.ones((2, 2), "f4"), "b": [np.uint8(1), {}]})
    refused = 0
    for _ in range(3000):
        message = bytearray(whole)
        message[random.randrange(len(whole))] = random.randrange(256)
        try:
            assert isinstance(unpack(bytes(message)), dict)
        except InputError:
            refused += 1
    assert refused > 500


def test_clients_at_once_each_get_the_actions_of_an_agent_in_process(url, episodes):
    def play(number):
        with connected(url) as ask:
            return follows(ask, episodes[number % 2])

    with ThreadPoolExecutor(4) as threads:
        for reply in threads.map(play, range(4)):
            assert (reply["ending"], reply["done"]) == ("done", True) and reply["server_timing"][
                "infer_ms"
            ] > 0


def test_reset_starts_an_episode(url, episodes):
    (first, action), *rest = episodes[0]
    with connected(url) as ask:
        follows(ask, [*episodes[1][:5], (first | {"reset": np.True_}, action), *rest[:5]])


def test_bad_messages_get_their_cause_and_change_nothing(url, episodes):
    good = episodes[0][3][0] | {"reset": True}
    array = {b"__ndarray__": True, b"data": bytes(16), b"dtype": "<f8", b"shape": [2]}
    faults = [
        ("hello", "is text"),
        (pack(good)[:-9], "incomplete"),
        (msgpack.packb([1]), "is a map"),
        (b"\x91" * 5000 + b"\x01", "not openpi's msgpack"),
        (good | {"more": [[]] * 300}, "more than 256"),
        (good | {"prompt": 7}, "needs a prompt"),
        (good | {"prompt": " . "}, "needs a prompt"),
        (good | {"prompt": "go " * 700}, "limit is 2,000"),
        (good | {"reset": "no"}, "true or false"),
        ({"prompt": "go"}, "lacks observation/image, observation/state"),
        (good | {"observation/state": [0.3, float("nan")]}, "finite numbers"),
        (good | {"observation/state": [0.3, [0.1]]}, "finite numbers"),
        (good | {"observation/state": np.zeros(8)}, "shape (2,), not (8,)"),
        (good | {"observation/state": array | {b"dtype": "|O"}}, "neither numbers nor text"),
        (good | {"observation/state": array | {b"shape": [10**12]}}, "reshape"),
        (good | {"observation/image": "board.png"}, "finite numbers"),
        (good | {"observation/image": np.zeros((3, 180, 320), "u1")}, "height × width × 3"),
        (good | {"observation/image": np.zeros((224, 224, 3), "u1")}, "320 × 180"),
        (good | {"observation/image": np.zeros((1620, 2880, 3), "u1")}, "limit is 4,194,304"),
    ]
    with connected(url) as ask:
        follows(ask, episodes[0][:3])
        for message, cause in faults:
            assert cause in ask(message)
        with pytest.raises(ConnectionClosedError), connected(url) as other:
            other(bytes(MAX_MESSAGE_BYTES + 1))
        follows(ask, episodes[0][3:8])


class Gated:
    inputs, entered, gate = (), threading.Event(), threading.Event()

    def plan(self, goal, observation, history):
        if goal == "wait":
            self.entered.set()
            self.gate.wait(60)
        return Plan() if goal != "crash" else 1 / 0


def test_a_slow_or_crashing_request_holds_up_nobody():
    service = Service("tamp", planner=f"{__name__}:Gated")
    request = {f"observation/{key}": np.zeros(shape) for key, shape in service.shapes.items()}
    with (
        running(service) as url,
        connected(url) as slow,
        connected(url) as ask,
        ThreadPoolExecutor() as threads,
    ):
        waiting = threads.submit(slow, request | {"prompt": "wait"})
        assert Gated.entered.wait(60)
        assert ask(request | {"prompt": "crash"}).startswith("The agent failed, and the server's log")
        assert ask(request | {"prompt": "go"})["done"] and health(url) == 200 and not waiting.done()
        Gated.gate.set()
        assert waiting.result()["done"]


def status(url, **options):
    with pytest.raises(InvalidStatus) as refused, connected(url, **options):
        pass
    return refused.value.response.status_code


def test_who_is_let_in(service, url, cli, monkeypatch):
    monkeypatch.delenv("PALME_API_KEY", raising=False)
    for host in ("0.0.0.0", "", "::"):
        with pytest.raises(InputError, match="needs an API key"):
            Door(host)
    assert status(url, origin="https://example.org") == 403
    right = {"additional_headers": {"Authorization": "Api-Key sesame"}}
    with running(service, api_key="sesame", max_connections=1) as locked:
        assert status(locked) == status(locked, additional_headers={"Authorization": "Api-Key s"}) == 401
        assert "key is missing or wrong" in cli.error(
            "eval", "language-table", "--planner", locked, "--workers", 1
        )
        with connected(locked, **right):
            assert (status(locked, **right), health(locked)) == (503, 200)


def test_evaluating_through_the_command_gives_the_same_records(cli, monkeypatch):
    monkeypatch.setenv("PALME_API_KEY", "sesame")
    command = [
        sys.executable,
        "-m",
        "palme_experiments",
        "serve",
        "tamp",
        "--planner",
        "oracle",
        "--port",
        "0",
    ]
    evaluate = ("eval", "tamp", "--episodes", 2, "--rows", "p2-executed", "--workers", 1, "--disturb")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            remote = cli.json(*evaluate, "--planner", url, "--out", "remote")
            assert "serves tamp" in cli.error("eval", "kitchen", "--planner", url, "--workers", 1)
        finally:
            process.terminate()
    local = cli.json(*evaluate, "--planner", "oracle", "--out", "local")
    assert remote["rows"] == local["rows"] and remote["inputs"] == local["inputs"]
    there, here = (list(read_episodes(Path(folder), "p2-executed")) for folder in ("remote", "local"))
    assert there == here and all(episode.success for episode in here)


def test_another_openpi_server_is_evaluated_and_its_loss_is_no_failure(cli):
    requests = []

    def hold_still(socket):
        socket.send(pack({}))
        for message in socket:
            requests.append(unpack(message))
            if len(requests) == 203:
                return
            socket.send(pack({"actions": np.zeros((4, 2))}))

    with server.serve(hold_still, "127.0.0.1", 0) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{other.socket.getsockname()[1]}"
        evaluate = ("eval", "push", "--planner", url, "--rows", "separate", "--episodes", 1, "--workers", 1)
        assert cli.json(*evaluate)["rows"][0]["causes"] == {"out of steps": 1}
        assert "stopped answering" in cli.error(*evaluate, "--out", "lost")
    assert not list(Path("lost").rglob("*.jsonl"))
    assert requests[0].keys() == {"prompt", "reset", "observation/image", "observation/state"}
    assert requests[0]["observation/state"].shape == (2,) and [r["reset"] for r in requests[:2]] == [
        True,
        False,
    ]


@pytest.mark.skipif(
    "OPENPI_PYTHON" not in os.environ, reason="OPENPI_PYTHON names a Python with openpi-client"
)
def test_the_real_client(url, episodes, tmp_path):
    requests, actions = zip(*episodes[0], strict=True)
    np.savez(tmp_path / "in.npz", **{key: [request[key] for request in requests] for key in requests[0]})
    script = Path(__file__).with_name("openpi_peer.py")
    subprocess.run([os.environ["OPENPI_PYTHON"], script, url, tmp_path], check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), actions)
