import json
from pathlib import Path
from random import Random

import gymnasium
import numpy as np
import pytest
from PIL import Image

import palme
from palme_encoders.compiled import compiled
from palme_envs.language_table import board, goals
from palme_envs.language_table.layouts import draw_start
from palme_experiments.training.recipe import read_recipe
from palme_policies import Agent, PushPolicy
from palme_policies.push.network import load_network

TINY = """
pushes = 20

[policy]
detector.image_size = [64, 36]
detector.attributes = [4, 4]
detector.stem = [{ channels = 8, kernel = [4, 4], stride = 4 }]
detector.closer = [{ channels = 8, kernel = [8, 8], stride = 8 }]
reader = { vocabulary = 512, width = 8, layers = 1 }
controller = { obstacle_width = 4, width = 8, layers = 1 }
""" + "".join(f"[{part}]\nsteps = 4\nrows = 2\n" for part in ("reader", "controller", "detector"))


@pytest.fixture(scope="module")
def policy():
    return PushPolicy.load()


def make(task="free", **options):
    return gymnasium.make("palme/LanguageTable-v0", task=task, **options)


def follow(policy, env, seen, text, steps=60):
    for _ in range(steps):
        seen, *_ = env.step(policy.act(seen | {"instruction": text}))
    return seen, env.unwrapped.positions()


def test_the_bundled_policy_has_its_recipes_shape_and_is_small_s_detector(small):
    config, _, network = load_network("push")
    assert config == read_recipe("push").policy
    frame = make().reset(seed=0)[0]["rgb"][None]
    assert np.array_equal(
        compiled(network.detector)(frame), compiled(small.network.encoders["board"].detector)(frame)
    )


@pytest.mark.parametrize("blocks", [8, "any"])
def test_the_detector_finds_the_blocks_that_are_there(blocks):
    detect, env = compiled(load_network("push")[2].detector), make(blocks=blocks)
    seen = [env.reset(seed=seed)[0] for seed in range(30)]
    found, true = np.asarray(detect(np.stack([s["rgb"] for s in seen]))), np.stack([s["state"] for s in seen])
    assert ((found[..., 0] > 0.5) == true[..., 0]).mean() > 0.99
    assert np.median(board.length(found[..., 1:] - true[..., 1:3])[true[..., 0] > 0]) < 0.002


@pytest.mark.parametrize("task", goals.COMMANDS)
def test_it_follows_each_kind_of_command_with_no_ground_truth(policy, task):
    env, successes = make(task), 0
    for seed in range(8):
        (seen, _), ended = env.reset(seed=seed), False
        policy.reset()
        while not ended:
            sensed = {key: seen[key] for key in (*policy.inputs, "instruction")}
            seen, _, success, late, _ = env.step(policy.act(sensed))
            ended = success or late
        successes += success
    assert set(policy.inputs) == {"rgb", "effector_translation", "effector_target_translation"}
    assert successes >= 7


def test_the_text_decides_and_a_new_one_needs_no_reset(policy):
    env = make(blocks=4)
    seen, _ = env.reset(seed=2)
    policy.reset()
    seen, at = follow(policy, env, seen, "move the moon to the top left corner")
    assert np.linalg.norm(at["red moon"][:2] - (0.125, -0.3048)) < 0.115
    seen, at = follow(policy, env, seen, "slide the blue block to the lower right corner")
    assert np.linalg.norm(at["blue cube"][:2] - (0.575, 0.3048)) < 0.115
    assert policy.arrived and not policy.act(seen | {"instruction": "put the cube to the bottom right"}).any()


def test_every_form_of_one_input_gives_one_action(policy):
    seen, _ = make().reset(seed=1)

    def action(**changes):
        policy.reset()
        return policy.act(seen | {"instruction": "push the red moon to the blue cube"} | changes)

    as_bytes = np.pad(np.array([*b"push the red moon to the blue cube"], np.int32), (0, 478))
    for changes in (
        {"instruction": "  Push the RED moon to the blue cube. "},
        {"instruction": as_bytes},
        {"rgb": seen["rgb"] / 255},
        {"rgb": Image.fromarray(seen["rgb"])},
        {"rgb": seen["rgb"].repeat(2, 0).repeat(2, 1)},
        {"state": seen["state"][::-1], "goal": None},
    ):
        assert np.array_equal(action(**changes), action())
    assert not np.allclose(action(instruction="push the blue cube to the red moon"), action(), atol=0.002)
    for changes, message in (
        ({"instruction": " "}, "empty"),
        ({"instruction": "push " * 500}, "500 tokens"),
        ({"rgb": seen["rgb"][:, :180]}, "320 × 180"),
        ({"effector_translation": np.array([np.nan, 0])}, "effector_translation"),
        ({"effector_translation": np.zeros(3)}, "effector_translation"),
    ):
        with pytest.raises(palme.InputError, match=message):
            action(**changes)


def test_a_frame_goes_to_the_encoder_of_its_camera(small):
    table, tamp = make().reset(seed=0)[0]["rgb"], gymnasium.make("palme/Tamp-v0").reset(seed=0)[0]["rgb"]
    row = small.read([table, tamp, Image.fromarray(table).resize((640, 360))])
    assert [placed.encoder for placed in row.observations] == ["board", "image", "board"]


def test_object_tokens_do_not_depend_on_padding(small):
    layout, _ = draw_start(board.FOUR, Random(0))
    encoder = small.network.encoders["board"]
    rows = encoder.prepare(palme.Detections(layout[:, :3]))
    scrambled = rows.copy()
    scrambled[4:, 1:] = 0.3
    tokens, valid = encoder(np.stack([rows, scrambled]))
    assert valid.tolist() == [[True] * 4 + [False] * 6] * 2
    assert np.allclose(tokens[0, :4], tokens[1, :4], atol=1e-5)


@pytest.mark.parametrize("task", goals.LONG_TASKS)
def test_the_agent_does_long_tasks_from_pixels(task):
    env, agent = make(task), Agent.load("language-table", model="small")
    (seen, info), noise = env.reset(seed=0), np.random.default_rng(0)
    while not agent.done:
        scrambled = {key: noise.permutation(seen[key]) for key in ("state", "start", "goal")}
        seen, _, _, _, info = env.step(agent.act(seen | scrambled))
    assert (agent.ending, info["success"]) == ("done", True)


def test_the_agent_passes_a_command_on_and_refuses_what_it_cannot_do(cli):
    def run(goal):
        return cli.json("run", "language-table", "--goal", goal)

    passed = run("Please slide the green star next to the red moon.")
    assert (set(passed["steps"]), passed["ending"]) == ({"push the green star to the red moon"}, "done")
    assert run("push the red star to the blue cube")["refusal"] == "there is no such object"
    assert run("paint the red moon")["refusal"] == "I have no skill for that"


def test_the_suites_say_what_was_used_and_their_episodes_replay(cli, policy):
    push = cli.json("eval", "push", "--episodes", 1, "--workers", 1, "--out", "push")
    assert [row["task"] for row in push["rows"]] == list(goals.FAMILIES)
    assert (push["policy"], push["policy_hash"], push["model_hash"]) == ("push", policy.hash(), None)
    assert "exactly" in cli.ok("replay", "push", "--row", "separate", "--seed", 0, "--video", "push.mp4")
    table = cli.json(
        "eval", "language-table", "--rows", "closest", "--episodes", 2, "--disturb", "--workers", 1
    )
    assert (table["inputs"], table["rows"][0]["successes"]) == (["rgb"], 2)
    assert "state" not in table["policy_inputs"]


def test_upstreams_suite_names_the_missing_package(cli):
    assert "google-research/language-table" in cli.error("eval", "push-upstream", "--episodes", 1)


@pytest.mark.slow
def test_a_policy_trains_resumes_and_loads(cli):
    Path("tiny.toml").write_text(TINY)
    cli.ok("train", "tiny.toml", "--out", "whole")
    cli.ok("train", "tiny.toml", "--out", "parts", "--steps", 2)
    half = PushPolicy.load("parts").hash()
    cli.ok("train", "tiny.toml", "--out", "parts")
    assert half != PushPolicy.load("parts").hash() == PushPolicy.load("whole").hash()
    assert json.loads(Path("parts/controller/metrics.jsonl").read_text().splitlines()[-1])["step"] == 4
    assert cli.json("run", "push", "--policy", "parts")["actions"] > 0
    assert "bundled policy (push)" in cli.error("run", "language-table", "--policy", "nowhere")
    assert "config.json" in cli.error("ask", "hello", "--model", "parts")
