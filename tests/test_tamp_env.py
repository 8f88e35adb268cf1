import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env

from palme_envs import simulation
from palme_envs.errors import TaskError
from palme_envs.panda import Panda
from palme_envs.tamp.problems import decode_goal, draw_problem
from palme_envs.tamp.scene import CAMERA, FRAME_SIZE, Scene
from palme_envs.tamp.skills import ScriptedSkills
from palme_envs.tamp.stage import Stage
from palme_envs.tamp.world import cube_look, cube_pose
from palme_policies import Agent


def make(**options):
    return gymnasium.make("palme/Tamp-v0", **{"frames": False} | options)


def play(env, seed, replan=True):
    """Yields the observation and info after each of the oracle's actions."""
    agent = Agent.load("tamp", planner="oracle", replan=replan)
    observation, _ = env.reset(seed=seed)
    while not agent.done:
        observation, _, _, _, info = env.step(agent.act(observation))
        yield observation, info


def states(steps):
    return np.stack([observation["state"] for observation, _ in steps])


@pytest.mark.parametrize("task", ["p1", "p2", "free"])
def test_gymnasium_checker(task):
    with gymnasium.make("palme/Tamp-v0", task=task) as env:
        check_env(env.unwrapped)
        assert env.reset(seed=7)[0]["rgb"].shape == (64, 96, 3)


def test_inverse_kinematics_agree_with_pybullet():
    arm = Panda(world := simulation.Simulation())
    for pose in np.random.default_rng(0).uniform((0.3, -0.3, 0.01, -1.5), (0.68, 0.3, 0.3, 1.5), (30, 4)):
        arm.teleport(pose, 0.05)
        np.testing.assert_allclose(arm.sense(), [*pose, 0.05], atol=1e-3)
    world.close()


@pytest.mark.parametrize(("task", "cubes"), [("p1", (3, 5)), ("p2", (3, 5)), ("p2", 8)])
def test_the_oracle_reaches_its_goal_by_moving_cubes_in_the_gripper(task, cubes):
    with make(task=task, cubes=cubes) as env:
        for seed in range(4):
            steps = list(play(env, seed))
            goal, at = decode_goal(steps[0][0]["goal"]), env.unwrapped.positions()
            assert steps[-1][1]["success"]
            if task == "p1":
                assert at[goal.cube][2] > 0.25
            else:
                np.testing.assert_allclose(at[goal.cube] - at[goal.onto], (0, 0, 0.043), atol=0.008)
            positions = states(steps)[..., :3]
            hand = np.stack([observation["effector"][:3] for observation, _ in steps])
            moved = np.linalg.norm(np.diff(positions, axis=0), axis=-1) > 0.003
            assert np.linalg.norm(positions[1:] - hand[1:, None], axis=-1)[moved].max() < 0.02


def test_a_skill_never_clears_an_obstacle():
    with make(task="p1") as env:
        observation, _ = env.reset(seed=0)
        before, skills = observation["state"], ScriptedSkills()
        for skill in (f"grasp the {decode_goal(observation['goal']).cube} object", "place it on the table"):
            skills.start(skill)
            while (action := skills.act(observation)) is not None:
                observation, *_ = env.step(action)
        np.testing.assert_allclose(observation["state"], before, atol=1e-3)


@pytest.mark.parametrize("task", ["p1", "p2"])
def test_a_disturbance_defeats_the_first_plan_but_not_replanning(task):
    with make(task=task, disturb=True) as env:
        for seed in range(4):
            closed, blind = (list(play(env, seed, replan)) for replan in (True, False))
            assert sum("disturbance" in info for _, info in closed) == 1
            assert closed[-1][1]["success"]
            assert not blind[-1][1]["success"]


def test_free_never_ends():
    with make(task="free") as env:
        env.reset(seed=0)
        assert not any(any(env.step(np.zeros(5, "f"))[2:4]) for _ in range(1005))


def test_a_seed_repeats_after_episodes_full_of_contacts():
    with make() as env:
        fresh = states(play(env, 7))
        for seed in range(20):
            list(play(env, 100 + seed))
        np.testing.assert_array_equal(states(play(env, 7)), fresh)


def test_environments_do_not_touch_each_other():
    with make() as alone:
        solo = states(play(alone, 1))
    closed = make()
    closed.close()
    with make() as env, make() as neighbour:
        closed.close()
        others, steps = play(neighbour, 2), []
        for step in play(env, 1):
            steps.append(step)
            next(others, None)
        np.testing.assert_array_equal(states(steps), solo)
    with pytest.raises(RuntimeError, match="closed"):
        closed.reset()


def test_memory_is_flat_over_many_openings():
    used = []
    for _ in range(100):
        with make() as env:
            env.reset(seed=0)
        used.append(psutil.Process().memory_info().rss / 2**20)
    assert used[-1] - used[10] < 30


def test_a_pybullet_without_numpy(monkeypatch):
    with make(frames=True) as env:
        expected = env.reset(seed=3)[0]["rgb"]
        photograph = simulation.pybullet.getCameraImage
        monkeypatch.setattr(
            simulation.pybullet,
            "getCameraImage",
            lambda *arguments, **options: [
                tuple(np.ravel(x).tolist()) for x in photograph(*arguments, **options)
            ],
        )
        frame = env.reset(seed=3)[0]["rgb"]
    assert frame.dtype == np.uint8
    np.testing.assert_array_equal(frame, expected)


def test_every_cube_is_visible():
    world = simulation.Simulation()
    for seed in range(100):
        world.resetSimulation()
        cubes = draw_problem("free", seed, (3, 8)).scene.cubes
        bodies = [world.createMultiBody(0, -1, cube_look(world, cube), *cube_pose(cube)) for cube in cubes]
        seen = world.photograph(CAMERA, FRAME_SIZE).bodies
        assert min((seen == body).sum() for body in bodies) >= 6
    world.close()


def test_staged_frames_are_what_the_robot_sees():
    stage = Stage()
    with make() as env:
        observation, _ = env.reset(seed=4)
        moments = [(observation, env.unwrapped.frame())]
    with make(task="p1") as env:
        *_, (observation, _) = play(env, 4)
        moments.append((observation, env.unwrapped.frame()))
    for observation, frame in moments:
        staged = stage.frame(Scene.from_state(observation["state"]))
        assert (np.abs(staged.astype(int) - frame).max(-1) > 8).sum() < 15  # of 6,144 pixels


def test_bad_requests():
    with pytest.raises(TaskError, match="p1, p2, free"):
        make(task="p9")
    with pytest.raises(TaskError, match="3 to 8"):
        make(cubes=9)
    with make() as env, pytest.raises(TaskError, match="5 finite"):
        env.reset(seed=0)
        env.step(np.full(5, np.nan, "f"))
