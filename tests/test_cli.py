import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import gymnasium
import pytest
from PIL import Image

import palme
from palme_envs.tamp.scene import Scene


def test_demo(cli):
    told = cli.ok("demo")
    assert told.count("The simulator confirms the goal.") == 4
    assert "! someone puts" in told
    assert "I cannot" in told
    (video,) = Path().rglob("*.mp4")
    with av.open(video) as opened:
        assert opened.streams.video[0].frames > 100


def test_run_prints_one_json_object(cli):
    result = cli.json("run", "tamp", "--task", "p1", "--seed", 2, "--disturb")
    assert (result["success"], result["ending"], len(result["disturbances"])) == (True, "done", 1)
    result = cli.json("run", "tamp", "--goal", "juggle <img> [eod]")
    assert (result["success"], result["ending"], result["actions"]) == (None, "refused", 0)


def test_a_second_run_compiles_nothing():
    command = sys.executable, "-m", "palme_experiments", "run", "tamp", "--task", "p1"
    subprocess.run(command, check=True, capture_output=True)
    verbose = os.environ | {"JAX_LOG_COMPILES": "1", "JAX_EXPLAIN_CACHE_MISSES": "1"}
    log = subprocess.run(command, check=True, capture_output=True, text=True, env=verbose).stderr.lower()
    assert "compilation cache hit" in log and "compilation cache miss" not in log


def test_ask(cli, small):
    with gymnasium.make("palme/Tamp-v0") as env:
        observation, _ = env.reset(seed=0)
    Image.fromarray(observation["rgb"]).save("scene.png")
    *_, below, top = max(Scene.from_state(observation["state"]).layout.piles, key=len)
    question = f"How to grasp the {below} object?"
    answer = f"First grasp the {top} object and place it on the table, then grasp the {below} object."
    assert cli.json("ask", question, "--image", "scene.png")["text"] == answer
    assert cli.ok("ask", f"Given <img>. Q: {question}", "--image", "scene.png") == answer + "\n"
    assert small.generate(["Given ", Path("scene.png"), f". Q: {question}"]).text == f" A: {answer}"
    assert "1 <img> placeholder(s), but 2" in cli.error(
        "ask", "<img>", "--image", "scene.png", "--image", "scene.png"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ask", "what?", "--image", "broken.png"), "broken.png"),
        (("ask", "red " * 600), "context holds 512"),
        (("ask", "what?", "--model", "damaged"), "model.safetensors is damaged"),
        (("ask", "what?", "--model", "big"), "bundled model (general, small, smolvlm)"),
        (("run", "tamp", "--task", "p7"), "Unknown task 'p7'"),
        (("run", "moon"), "Unknown environment 'moon'"),
        (("run", "tamp", "--goal", "red " * 600), "context holds 512"),
        (("run", "tamp", "--goal", " "), "goal is empty"),
        (("run", "tamp", "--goal", "hi", "--planner", "oracle"), "not text"),
        (("run", "tamp", "--planner", "nowhere:Planner"), "Cannot import"),
        (("run", "tamp", "--planner", "pathlib:Path"), "lacks inputs, plan"),
        (("run", "tamp", "--video", "film.txt"), ".mp4"),
        (("eval", "tamp-9"), "Unknown suite 'tamp-9'"),
        (("eval", "tamp", "--episodes", "0"), "episodes"),
        (("eval", "tamp", "--planner", "noop", "--rows", "p3"), "no row p3"),
        (("eval", "tamp", "--model", "damaged"), "model.safetensors is damaged"),
        (("eval", "tamp", "--planner", "noop", "--out", "damaged"), "other files"),
        (("train", "tamp-slow", "--out", "run"), "tamp-quick"),
        (("bench", "everything"), "Unknown benchmark"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    Path("broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    shutil.copytree(palme.checkpoints.BUNDLED / "small", "damaged")
    Path("damaged/model.safetensors").write_bytes(Path("damaged/model.safetensors").read_bytes()[:9999])
    assert message in cli.error(*arguments)
    assert not Path("runs").exists()
