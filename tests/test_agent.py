"""The bundled model in the closed loop, through the public interface."""

import gymnasium
import numpy as np
import pytest

import palme_envs  # noqa: F401 (registers the environments)
from palme_envs.robots import ROBOTS
from palme_envs.tamp.scene import Scene
from palme_policies import Agent, Plan


@pytest.fixture(scope="module")
def agent():
    return Agent.load("tamp", model="small")


@pytest.fixture(scope="module")
def env():
    with gymnasium.make("palme/Tamp-v0", task="free", cubes=4) as env:
        yield env


def plan(agent, observation, goal):
    agent.reset()
    agent.act(observation | {"instruction": goal})
    return agent.plan


def buried_and_other(observation):
    piles = sorted(Scene.from_state(observation["state"]).layout.piles, key=len)
    assert len(piles) > 1 and len(piles[-1]) > 1
    return piles[-1][0], piles[0][-1]


def test_it_digs_out_a_cube_stacks_it_and_stops(agent, env):
    observation, _ = env.reset(seed=1)
    cube, base = buried_and_other(observation)
    agent.reset()
    while not agent.done:
        observation["instruction"] = f"put the {cube} cube on the {base} one"
        observation, *_ = env.step(agent.act(observation))
    at = env.unwrapped.positions()
    np.testing.assert_allclose(at[cube] - at[base], (0, 0, 0.043), atol=0.008)
    assert agent.ending == "done"
    assert agent.steps[-2:] == [f"grasp the {cube} object", f"place it on the {base} object"]
    assert len(agent.steps) > 2


def test_case_spaces_and_full_stops_change_nothing_but_roles_do(agent, env):
    observation, _ = env.reset(seed=1)
    a, b = buried_and_other(observation)
    goal = f"put the {a} cube on the {b} one"
    first = plan(agent, observation, goal)
    for variant in (goal.upper(), goal.title() + ".", f"  {goal.replace(' ', '  ')} \n"):
        assert plan(agent, observation, variant) == first
    swapped = plan(agent, observation, f"put the {b} cube on the {a} one")
    assert swapped.skills[-2:] == (f"grasp the {b} object", f"place it on the {a} object")


def test_a_refusal_says_why_and_nothing_moves(agent, env):
    observation, _ = env.reset(seed=1)
    present = list(env.unwrapped.positions())
    absent = next(colour for colour in ("red", "green", "blue", "pink", "cyan") if colour not in present)
    for goal, reason in (
        (f"grasp the {absent} cube", f"no {absent} object"),
        (f"eat the {present[0]} cube", "no skill"),
    ):
        agent.reset()
        assert not agent.act(observation | {"instruction": goal}).any()
        assert (agent.done, agent.steps) == (True, [])
        assert reason in agent.refusal


def test_the_planner_reads_only_the_image(agent, env):
    observation, _ = env.reset(seed=1)
    goal = f"grasp the {buried_and_other(observation)[0]} cube"
    other, _ = env.reset(seed=2)
    assert agent.planner.inputs == ("rgb",)
    assert plan(agent, other | {"rgb": observation["rgb"]}, goal) == plan(agent, observation, goal)
    assert (
        plan(agent, observation | {"rgb": other["rgb"]}, goal).skills != plan(agent, observation, goal).skills
    )


def test_parts_get_only_the_keys_they_declare_and_a_budget_ends_a_loop():
    seen = []

    class Stubborn:
        inputs = ("a",)

        def plan(self, goal, observation, history):
            seen.append((*observation, len(history)))
            return Plan(("wait",))

    class Idle:
        inputs = ("b",)

        def start(self, skill):
            pass

        def act(self, observation):
            assert list(observation) == ["b"]

    agent = Agent(Stubborn(), Idle(), ROBOTS["tamp"])
    agent.act({"instruction": "go", "a": 1, "b": 2, "state": 3})
    assert seen == [("a", count) for count in range(25)]
    assert agent.ending == "out of skills"
