from collections import Counter
from random import Random

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from palme_envs.errors import TaskError
from palme_envs.grammar import Plan
from palme_envs.kitchen import logic, practice, questions
from palme_envs.kitchen.grammar import GRAMMAR, parse_skill, print_skill
from palme_envs.kitchen.problems import decode_goal, draw_problem, encode_goal
from palme_envs.kitchen.room import PLACES
from palme_envs.kitchen.scene import Scene
from palme_envs.kitchen.skills import KitchenSkills
from palme_envs.kitchen.stage import shared_stage
from palme_envs.kitchen.things import WANTS
from palme_policies import Agent


def make(**options):
    return gymnasium.make("palme/Kitchen-v0", **{"frames": False} | options)


def play(env, seed, replan=True):
    agent = Agent.load("kitchen", planner="oracle", replan=replan)
    observation, _ = env.reset(seed=seed)
    while not agent.done:
        observation, _, _, _, info = env.step(agent.act(observation))
        yield observation, info


def perform(env, observation, skill):
    skills = KitchenSkills()
    skills.start(skill)
    while (action := skills.act(observation)) is not None:
        observation, *_ = env.step(action)
    return observation


def scene_of(observation):
    return Scene.from_state(observation["state"])


def test_gymnasium_checker_and_bad_requests():
    with gymnasium.make("palme/Kitchen-v0", task="drawer") as env:
        check_env(env.unwrapped)
        with pytest.raises(TaskError, match="8 finite"):
            env.unwrapped.step(np.zeros(5, "f"))
    with pytest.raises(TaskError, match="fetch, drawer, multi, free"):
        make(task="cook")
    with pytest.raises(TaskError, match="0 to 1"):
        make(failures=5)


def test_the_oracle_carries_things_in_its_gripper_to_the_user():
    with make(task="drawer") as env:
        steps = list(play(env, 0))
        at = env.unwrapped.positions()
    (wish,) = decode_goal(steps[0][0]["goal"]).wishes
    (name,) = [name for name in at if name in WANTS[wish.want]]
    assert steps[-1][1]["success"]
    assert -1.28 < at[name][0] < -0.95 and abs(at[name][1]) < 0.3 and 0 < at[name][2] < 0.05  # on the tray
    path = np.array([scene_of(observation).things[name][:3] for observation, _ in steps])
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() < 0.3  # it never jumps


def test_physics_and_staged_frames_agree_with_the_logic():
    def verbs(seed):
        return {skill.verb for skill, _ in logic.direct_plan(*draw_problem("multi", seed))}

    seed = next(seed for seed in range(100) if verbs(seed) == set(logic.VERBS))
    with make(task="multi") as env:
        observation, _ = env.reset(seed=seed)
        plan = list(logic.direct_plan(scene_of(observation), decode_goal(observation["goal"])))
        for skill, expected in plan:
            observation = perform(env, observation, print_skill(skill))
            real = scene_of(observation)
            assert logic.achieved(real, skill)
            assert (real.places, real.held, real.here) == (expected.places, expected.held, expected.here)
            differences = np.abs(shared_stage().frame(expected).astype(int) - env.unwrapped.frame()).max(-1)
            assert (differences > 30).mean() < 0.02


def test_an_infeasible_skill_moves_nothing():
    with make(task="free") as env:
        crowded = next(seed for seed in range(100) if len(draw_problem("free", seed).scene.things) == 13)
        observation, _ = env.reset(seed=crowded)
        before = scene_of(observation)
        far = next(n for n, place in before.places.items() if not before.can_be_reached(n))
        observation = perform(env, observation, f"go to the {before.places[far]}")
        state = observation["state"]
        for skill in (f"pick up the {far}", f"bring the {far} to you", "open the drawer"):
            observation = perform(env, observation, skill)
        np.testing.assert_array_equal(observation["state"], state)


def test_grips_slip_and_wheels_stall():
    with make(task="free", failures=1) as env:
        observation, _ = env.reset(seed=0)
        for place in ("drawer", "table"):
            observation = perform(env, observation, f"go to the {place}")
            assert scene_of(observation).here is None
            for _ in range(8):
                observation = perform(env, observation, f"go to the {place}")
            scene = scene_of(observation)
            assert scene.here == place
            skill = next(s for s in GRAMMAR.skills[len(PLACES) :] if logic.feasible(scene, parse_skill(s)))
            observation = perform(env, observation, skill)
            assert not logic.achieved(scene_of(observation), parse_skill(skill))
            assert scene_of(observation).places == scene.places


def test_a_person_defeats_the_first_plan_but_not_replanning_and_a_seed_repeats():
    with make(task="drawer", disturb=True, failures=0) as env:
        first, events = list(play(env, 0)), []
        for seed in range(3):
            closed, blind = (list(play(env, seed, replan)) for replan in (True, False))
            events += [info["disturbance"].split()[1] for _, info in closed if "disturbance" in info]
            assert closed[-1][1]["success"] and not blind[-1][1]["success"]
        assert len(events) == 3 and set(events) == {"takes", "shuts"}
        np.testing.assert_array_equal(list(play(env, 0))[-1][0]["state"], first[-1][0]["state"])


def test_the_drawer_hides_its_contents_and_all_else_shows():
    stage = shared_stage()
    for seed in range(5):
        start = draw_problem("free", seed).scene
        for name, place in start.places.items():
            scene = start.with_base(PLACES[place].station)
            for opening in (0, 0.28) if place == "drawer" else (0,):
                seen = scene.with_drawer(opening)
                without = Scene({n: at for n, at in seen.things.items() if n != name}, seen.base, opening)
                pixels = (stage.frame(seen) != stage.frame(without)).any(-1).sum()
                assert pixels == 0 if place == "drawer" and not opening else pixels >= 8


@pytest.mark.parametrize("task", ["fetch", "drawer", "multi"])
def test_every_goal_can_be_found_by_searching(task):
    for seed in range(60):
        scene, goal = draw_problem(task, seed)
        assert len(scene.things) >= 10 and not goal.holds_in(scene)
        assert decode_goal(encode_goal(goal)) == goal
        direct = [skill.verb for skill, _ in logic.direct_plan(scene, goal)]
        assert {"fetch": len(direct) == 3, "drawer": "open" in direct, "multi": len(direct) >= 10}[task]
        assert goal.holds_in(list(practice.search(scene, goal, Random(seed), 0.2))[-1].scene)


def test_the_expert_does_not_use_what_it_cannot_see():
    replies = {}
    for seed in range(300):
        scene, _ = draw_problem("free", seed)
        for moment in practice.search(scene, logic.Goal((logic.Wish("sponge"),)), Random(seed)):
            seen = "sponge" in moment.scene.in_view() and moment.scene.can_be_reached("sponge")
            assert replies.setdefault((moment.history, seen), moment.reply) == moment.reply
    assert any(reply.refusal for reply in replies.values())


def test_every_lesson_ends_and_its_skills_are_feasible():
    for seed in range(100):
        *steps, last = practice.draw_lesson("any", seed).moments
        assert last.skill is None
        assert all(logic.feasible(moment.scene, moment.skill) for moment in steps)


def test_bringing_everything_is_no_success():
    scene, _ = draw_problem("free", 0)
    wanted, other = scene.at("table")[:2]
    goal = logic.Goal((logic.Wish(wanted),))
    for name, holds in ((wanted, True), (other, False)):
        scene = logic.after(scene.holding(name), logic.Skill("bring", name))
        assert goal.holds_in(scene) == holds


@pytest.mark.parametrize("kind", ["affordance", "failure"])
def test_a_question_has_the_same_words_whatever_its_answer(kind):
    verbs = Counter()
    for seed in range(40):
        yes, no = (questions.draw_question(kind, seed, answer)[1] for answer in (True, False))
        assert (yes.text, yes.answer, no.answer) == (no.text, "Yes.", "No.")
        verbs.update(verb for verb in logic.VERBS if f" {verb} the" in yes.text)
    assert len(verbs) >= 5


def test_the_grammar_prints_what_it_parses():
    phrases = GRAMMAR.automaton["start"]
    assert [f" {GRAMMAR.print(GRAMMAR.parse(phrase))}" for phrase in phrases] == list(phrases)
    assert GRAMMAR.parse(" terminate.") == Plan()
    with pytest.raises(TaskError, match="no kitchen skill"):
        parse_skill("pick up the anvil")
