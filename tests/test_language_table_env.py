import math
import pickle
import types
from random import Random

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import palme_envs  # noqa: F401
from palme_envs.errors import TaskError
from palme_envs.language_table import board, goals, layouts
from palme_envs.language_table.physics import poses_of
from palme_envs.language_table.renderer import LIGHT, Renderer
from palme_envs.language_table.shapes import outline, prism
from palme_envs.language_table.upstream import UpstreamEnv
from palme_envs.simulation import Simulation, pybullet


def make(**options):
    return gymnasium.make("palme/LanguageTable-v0", **options)


def barge(env, seed, steps=40):
    """Random moves that keep to the middle, where the blocks are. Gives each observation."""
    random, seen = np.random.default_rng(seed), []
    pusher = board.MIDDLE
    for _ in range(steps):
        seen.append(env.step(random.uniform(-0.06, 0.06, 2) + 0.1 * (board.MIDDLE - pusher))[0])
        pusher = seen[-1]["effector_translation"]
    return seen


def same(first, second):
    return all(np.array_equal(a[key], b[key]) for a, b in zip(first, second, strict=True) for key in a)


@pytest.mark.parametrize("task", ["sort", "separate", "free"])
def test_it_keeps_gymnasiums_contract(task):
    check_env(make(task=task).unwrapped, skip_render_check=True)


def test_observations_and_actions_are_upstreams():
    env = make(task="free")
    seen, _ = env.reset(seed=0)
    assert (seen["rgb"].shape, seen["rgb"].dtype) == ((180, 320, 3), np.uint8)
    target = seen["effector_target_translation"]
    # Added to the last target, bounded by 0.1, and the pusher lags by 8% as the xArm does.
    seen, *_ = env.step([0.0, -7 * np.sign(target[1])])
    moved = seen["effector_target_translation"] - target
    assert np.abs(moved) == pytest.approx([0, 0.1], abs=1e-6)
    assert seen["effector_translation"] - target == pytest.approx(0.92 * moved, abs=1e-3)
    for _ in range(300):
        seen, _, terminated, truncated, _ = env.step([0.1, 0.1])
        assert not (terminated or truncated)
    assert seen["effector_target_translation"] == pytest.approx([0.6, 0.3048])


def test_sets_of_blocks_and_frame_options():
    def names(**options):
        env = make(task="free", **options)
        env.reset(seed=1)
        return set(env.unwrapped.positions())

    four = {"red moon", "blue cube", "green star", "yellow pentagon"}
    assert names(blocks=4) == four
    assert names() == four | {"red pentagon", "blue moon", "green cube", "yellow star"}
    assert names(blocks=["red star", "blue star"]) == {"red star", "blue star"}
    assert 4 <= len(names(blocks="any")) <= 10
    assert make(frame_size=(160, 90)).reset(seed=0)[0]["rgb"].shape == (90, 160, 3)
    assert "rgb" not in make(frames=False).reset(seed=0)[0]
    bare, with_arm = (make(arm=arm).reset(seed=3)[0]["rgb"] for arm in (False, True))
    assert 100 < (bare != with_arm).any(-1).sum() < 20_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "stack"}, "Choose from: closest"),
        ({"task": "free", "blocks": 5}, "4, 8, 'any'"),
        ({"task": "free", "blocks": ["red moon", "red moon"]}, "different names"),
        ({"task": "sort", "blocks": 4}, "eight blocks"),
        ({"task": "separate", "held_out": True}, "held out"),
        ({"frame_size": (320, 0)}, "frame_size"),
        ({"frame_size": 320}, "frame_size"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(TaskError, match=message):
        make(**options)


@pytest.mark.parametrize("action", [[0.0], [np.nan, 0.0]])
def test_a_bad_action_is_refused(action):
    env = make(frames=False).unwrapped
    env.reset(seed=0)
    with pytest.raises(TaskError, match="two finite numbers"):
        env.step(action)


def test_a_seed_gives_one_trajectory_whatever_came_before():
    used = make(task="free", blocks="any")
    for seed in range(20):
        used.reset(seed=seed)
        barge(used, seed)
    for seed in range(7, 12):
        fresh = make(task="free", blocks="any")
        start = fresh.reset(seed=seed)[0]["state"]
        np.random.seed(seed)  # upstream depends on this generator, and we must not
        used.reset(seed=seed)
        alone = barge(fresh, seed)
        assert same(alone, barge(used, seed))
        assert np.abs(alone[-1]["state"] - start)[:, 1:3].max() > 0.02


@pytest.mark.parametrize("saved_at", [3, 9, 17, 26])
def test_a_restored_state_goes_on_exactly_with_its_own_task(saved_at):
    env, unsaved, other = make(task="closest"), make(task="closest"), make(task="separate", blocks=4)
    for each in env, unsaved:
        each.reset(seed=saved_at)
        last = barge(each, 0, saved_at)[-1]
    stored = pickle.dumps(env.unwrapped.get_state())
    after = barge(env, 1)
    assert same(after, barge(unsaved, 1))  # saving changes nothing
    for each in env, other:
        each.reset(seed=99)
        barge(each, 2)
        assert same([last], [each.unwrapped.set_state(pickle.loads(stored))])
        assert same(after, barge(each, 1))
    assert same([env.reset()[0]], [unsaved.reset()[0]])


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("name", ["palme/LanguageTable-v0", "palme/Tamp-v0"])
def test_vector_environments_match_single_ones(name, mode):
    options = {"vector_kwargs": {"context": "spawn"}} if mode == "async" else {}
    vector, single = gymnasium.make_vec(f"palme_envs:{name}", 2, mode, **options), gymnasium.make(name)
    action = np.full(single.action_space.shape, 0.05, np.float32)
    vector.reset(seed=0)
    first, _ = vector.reset(seed=4)
    batch, *_ = vector.step(np.stack([action] * 2))
    vector.reset(seed=8)
    vector.close()
    for index in range(2):
        assert single.reset(seed=4 + index)[0]["instruction"] == first["instruction"][index]
        assert same([single.step(action)[0]], [{key: value[index] for key, value in batch.items()}])


def test_sprites_give_the_frame_that_pybullet_draws_whole():
    renderer = Renderer()
    for seed in range(3):
        layout, _ = layouts.draw_start(board.EIGHT, Random(seed), board.WORKSPACE)
        world = Simulation()
        for block, pose in poses_of(layout).items():
            colour = (*board.COLOURS[board.NAMES[block].split()[0]], 1)
            look = world.createVisualShape(pybullet.GEOM_MESH, **prism(outline(block % 4)), rgbaColor=colour)
            world.createMultiBody(0, -1, look, *pose)
        whole = world.photograph(board.CAMERA, board.FRAME_SIZE, LIGHT)
        expected = np.where(whole.bodies[..., None] >= 0, whole.rgb, renderer.background)
        frame = renderer.frame(poses_of(layout), (0.0, 2.0))
        assert (whole.bodies >= 0).sum() > 1500
        assert (np.abs(frame - expected.astype(int)).max(-1) > 8).sum() < 60


def test_the_camera_and_shapes_have_upstreams_measurements():
    forward = np.subtract(board.CAMERA.target, board.CAMERA.eye)
    assert forward == pytest.approx([-0.588, 0, -0.809], abs=1e-3)
    assert board.CAMERA.vertical_fov_degrees == pytest.approx(38.6, abs=0.05)
    column, row, depth = board.CAMERA.matrix((320, 180)) @ (0.2, -0.2, 0, 1)
    assert column / depth < 160 and row / depth < 90  # up is -x and left is -y
    sizes = [np.ptp(outline(shape), axis=0) * 1000 for shape in range(4)]
    assert np.allclose(sizes, [(52.5, 25.7), (39.7, 39.7), (44.4, 40.8), (44.4, 41.3)])


@pytest.mark.parametrize("task", goals.TASKS[:-1])
def test_no_start_is_solved_or_moves_by_itself(task):
    env = make(task=task, frames=False)
    for seed in range(25):
        start, _ = env.reset(seed=seed)
        for position in env.unwrapped.positions().values():
            assert math.dist(position[:2], start["effector_translation"]) >= 0.06
        seen, reward, terminated, _, info = env.step(np.zeros(2))
        assert not (reward or terminated or info["success"])
        assert np.array_equal(seen["state"], start["state"])


def test_the_adapter_gives_upstream_our_interface():
    box = types.SimpleNamespace(low=np.zeros(2, np.float32), high=np.ones(2, np.float32), dtype=np.float32)
    seen = {
        "instruction": np.array([*"poussé".encode(), 0, 0], np.int32),
        "effector_translation": np.zeros(2),
    }
    seeds = []
    upstream = types.SimpleNamespace(
        action_space=box,
        observation_space=types.SimpleNamespace(spaces=dict.fromkeys(seen, box)),
        seed=seeds.append,
        reset=lambda: seen,
        step=lambda action: (seen, 100.0, True, {}),
    )
    env = UpstreamEnv(upstream)
    assert env.reset(seed=5)[0]["instruction"] == "poussé"
    assert seeds == [5]
    assert env.step(np.zeros(2))[1:] == (1.0, True, False, {"success": True})
