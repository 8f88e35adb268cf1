import itertools
import re
from collections import Counter
from random import Random

import gymnasium
import numpy as np
import pytest

import palme
from palme import InputError, Numbered, State
from palme.sentences import collate
from palme_envs.errors import TaskError
from palme_envs.robots import ROBOTS
from palme_envs.tamp.grammar import GRAMMAR, REFERRAL_GRAMMAR, parse_skill
from palme_envs.tamp.logic import TABLE, Goal, count_moves, plan_fault, shortest_plan
from palme_envs.tamp.practice import draw_moment
from palme_envs.tamp.scene import COLOURS, Scene, draw_scene
from palme_envs.tamp.stage import shared_stage
from palme_experiments.comparison import ARMS
from palme_experiments.training.recipe import Recipe, merged, recipe_values
from palme_experiments.training.tamp_source import TampSourceConfig, draw_exchanges
from palme_policies import Agent, Plan
from palme_policies.prompts import Form


@pytest.fixture(scope="module")
def referring(make_toy):
    return make_toy(encoders={"state": palme.StateConfig(features=9, objects=8, referrals=True)})


def shown(model, sentence):
    """The sentence as the decoder gets it, with <i> for the encoder's token i."""
    row = model.read(sentence)
    encoded = {place: index for placed in row.observations for index, place in placed.places.items()}
    return "".join(
        f"<{encoded[place]}>" if place in encoded else model.tokenizer.decode([token])
        for place, token in enumerate(row.tokens)
    )


def test_each_object_gets_a_label_and_an_absent_one_keeps_its_number_free(referring):
    state = State(np.ones((3, 9)) * [[1], [0], [2]])
    assert shown(referring, [state, "."]) == " Obj 1 is <0>. Obj 3 is <2>."
    assert shown(referring, [Numbered(state, (7, 1, 4), (0, 0, 2))]) == " Obj 7 is <0>... Obj 4 is <2>"
    with pytest.raises(InputError, match="2 numbers cannot name 3"):
        referring.read([Numbered(state, (1, 2))])


def test_an_objects_token_is_its_encoding_plus_its_referrals_word(referring):
    state, network = State(np.random.default_rng(0).normal(size=(2, 9))), referring.network
    row, encoder = referring.read([Numbered(state, (5, 2))]), network.encoders["state"]
    embedded = network.embed(collate([row], len(row), network.encoders))[0][0]
    words = np.array([referring.tokenizer.encode(name)[-1] for name in (" obj_5", " obj_2")])
    expected = encoder(encoder.prepare(state)[None]).tokens[0, :2] + network.decoder.embedding[...][words]
    np.testing.assert_allclose(
        embedded[np.array([*row.observations[0].places.values()])], expected, atol=1e-5
    )


@pytest.mark.parametrize("seed", range(20))
def test_alike_cubes_have_names_of_their_own_that_the_state_keeps(seed):
    scene = draw_scene(Random(seed), 3 + seed % 6, alike=True)
    names = [cube.name for cube in scene.cubes]
    assert min(Counter(cube.colour for cube in scene.cubes).values()) >= 2
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(rf"({'|'.join(COLOURS)})( [2-8])?", name) for name in names)
    assert Scene.from_state(scene.to_state()).layout == scene.layout


@pytest.mark.parametrize("seed", range(3))
def test_the_skills_move_the_very_cube_that_a_referral_names(seed):
    env, agent = (
        gymnasium.make("palme/Tamp-v0", alike=True, frames=False),
        Agent.load("tamp", planner="oracle"),
    )
    observation, _ = env.reset(seed=seed)
    named = {int(number) - 1 for number in re.findall(r"obj_(\d)", observation["instruction"])}
    while not agent.done:
        observation, _, _, _, info = env.step(agent.act(observation))
    upper, lower = sorted((observation["state"][row] for row in named), key=lambda row: -row[2])
    assert info["success"]
    np.testing.assert_allclose(upper[:3] - lower[:3], (0, 0, (upper[4] + lower[4]) / 2), atol=0.01)


def test_every_sensor_shows_cube_j_as_number_j_where_its_camera_projects_it():
    keys = ("masks", "views", "cameras", "view_masks")
    env = gymnasium.make("palme/Tamp-v0", alike=True, sensors=keys)
    observation, _ = env.reset(seed=4)
    assert observation in env.observation_space
    scene = Scene.from_state(observation["state"])
    assert (shared_stage().sense(scene, keys)["masks"] != observation["masks"]).sum() <= 2
    for number, cube in enumerate(scene.cubes, 1):
        for camera, masks in zip(observation["cameras"], observation["view_masks"], strict=True):
            *point, scale = camera @ (cube.x, cube.y, cube.z, 1)
            assert np.abs(np.argwhere(masks == number)[:, ::-1] + 0.5 - np.divide(point, scale)).max() < 8
    with pytest.raises(TaskError, match="no sensor sonar"):
        gymnasium.make("palme/Tamp-v0", sensors=["sonar"])


def test_training_plans_are_right_under_whatever_numbers_were_drawn(referring, tmp_path):
    config = TampSourceConfig(type="tamp", observe="model", alike=0.5, plain=1, tasks={"p2": 3, "q1": 1})
    source, used = config.build(tmp_path, referring), set()
    for index in range(60):
        example = source.example(index, 0)
        numbered = example.prefix[1]
        scene = Scene.from_state(numbered.observation.values)
        cubes = {f"obj_{number}": cube for number, cube in zip(numbered.numbers, scene.cubes, strict=True)}
        names = {cube.name: cube.name for cube in scene.cubes if not scene.alike} | {TABLE: TABLE}
        names |= {referral: cube.name for referral, cube in cubes.items()}
        used |= cubes.keys()
        for _, (question, answer) in zip(range(4), example.spare, strict=False):
            asked = re.findall(rf"obj_\d|{'|'.join(COLOURS)}", question.rpartition("Q:")[2])
            if "color of" in question:
                assert answer == f" A: It is {cubes[asked[0]].colour}."
                continue
            skills = REFERRAL_GRAMMAR.parse(answer.removeprefix(" A:")).skills
            assert set(skills) <= set(REFERRAL_GRAMMAR.skills)
            plan = [skill._replace(name=names[skill.name]) for skill in map(parse_skill, skills)]
            assert plan_fault(scene.layout, Goal(*(names[name] for name in asked)), plan) is None
    assert len(used) == 8


def test_one_percent_is_960_scenes_with_one_fixed_question_each(referring, make_toy, tmp_path):
    arm = next(arm for arm in ARMS if arm.folder == "state-1-percent")
    config = Recipe.read(merged(recipe_values(arm.recipe), arm.changes), "test").sources["tamp"]

    def questions(model):
        source, asked = config.build(tmp_path, model), {}
        for index in range(3 * 960):
            example = source.example(index, 0)
            state = getattr(example.prefix[1], "observation", example.prefix[1]).values
            texts = {re.sub(r"obj_\d", "obj", pair.question.rpartition("Q:")[2]) for pair in example.spare}
            asked.setdefault(state.tobytes(), set()).update(texts)
        return asked

    asked = questions(referring)
    assert (len(asked), max(map(len, asked.values()))) == (960, 1)
    texts = [text.lower() for texts in asked.values() for text in texts]
    assert [sum(words in text for text in texts) for words in ("how to grasp", "how to stack")] == [320, 320]
    plain = questions(make_toy(encoders={"state": palme.StateConfig(features=9, objects=8)}))
    assert plain == {scene: {t for t in texts if "color of" not in t} for scene, texts in asked.items()}


def test_a_model_with_referrals_plans_in_them_and_is_asked_q1(cli, referring):
    palme.save(referring, "model")
    agent = Agent.load("tamp", "model")
    assert agent.planner._grammar is ROBOTS["tamp"].referral_grammar
    rows = ("--rows", "q1", "p1", "--episodes", 2)
    assert [row["task"] for row in cli.json("eval", "tamp-alike", "--model", "model", *rows)["rows"]] == [
        "q1",
        "p1",
    ]
    assert "referrals" in cli.error("eval", "tamp", "--rows", "q1")
    assert "has none" in cli.error("run", "language-table", "--model", "model")
    plan = Plan(("grasp obj_8", "place it on the table", "grasp obj_2", "place it on obj_1"))
    assert REFERRAL_GRAMMAR.parse(REFERRAL_GRAMMAR.print(plan)) == plan


@pytest.mark.parametrize("task", ["p2-buried", "p2-begun"])
def test_hard_plans_are_right_and_only_their_ends_are_learnt(task):
    config, lengths = TampSourceConfig(type="tamp", tasks={task: 1}, plain=1), set()
    for seed in range(150):
        scene = draw_moment(seed, (3, 5), two_piles=True)
        for exchange in itertools.islice(draw_exchanges(scene, config, Random(seed)), 2):
            goal = Goal(*re.findall(r"the (\w+) object", exchange.text))
            plan = [parse_skill(skill) for skill in GRAMMAR.parse(exchange.answer).skills]
            question, answer = Form().pair(exchange)
            given = 2 * question.partition(" A:")[2].count("grasp")
            assert (question + answer).endswith(f" A: {exchange.answer}")
            assert plan[given:] == shortest_plan(scene.layout.after_all(plan[:given]), goal) != []
            lengths.add(count_moves(plan))
    assert max(lengths) > 5 if task == "p2-begun" else lengths == {3, 4}
