"""Retries, new instructions and the kitchen's prompts."""

import io
import re
import sys
from pathlib import Path
from random import Random
from typing import ClassVar

import numpy as np
import pytest

import palme
from palme.mixtures import Pair, pack
from palme.sentences import collate
from palme_encoders.compiled import compiled
from palme_envs.language_table import questions as table_questions
from palme_envs.language_table.board import NAMES
from palme_envs.language_table.practice import any_layout
from palme_envs.robots import ROBOTS
from palme_envs.tamp import questions as tamp_questions
from palme_envs.tamp.practice import draw_moment
from palme_experiments.evaluation.episode import read_episodes
from palme_experiments.training.kitchen_source import KitchenSourceConfig
from palme_policies import Agent, Plan, Query
from palme_policies.model_planner import ModelPlanner
from palme_policies.prompts import DialogueForm, Exchange


class Scripted:
    """Wants `a` and then `b`, and gives the verdicts that it was handed."""

    inputs: ClassVar = ("rgb",)

    def __init__(self, verdicts=()):
        self.verdicts, self.asked, self.told = iter(verdicts), [], []

    def plan(self, goal, observation, history):
        self.told.append((goal, history))
        return Plan(("a", "b")[len(history) :])

    def answer_batch(self, queries):
        self.asked += [query.goal for query in queries]
        return [next(self.verdicts) for _ in queries]


class TwoActions:
    inputs = ()

    def start(self, skill):
        self.actions = iter([np.ones(5), np.ones(5)])

    def act(self, observation):
        return next(self.actions, None)


def test_a_failed_skill_is_tried_again_and_left_out_of_the_history():
    planner = Scripted(["No.", "no", "No.", "Yes.", "Nothing is wrong."])
    agent = Agent(planner, TwoActions(), ROBOTS["tamp"], retries=2)
    choices = iter(["a", "x", "x", "b", "c"])  # while it retries, the planner's choice is not taken
    planner.plan = lambda goal, observation, history: Plan(() if history[1:] else (next(choices),))
    while not agent.done:
        agent.act({"instruction": "go", "rgb": 0})
    assert agent.steps == ["a", "a", "a", "b", "c"]  # two retries, and then the planner's own choice
    assert planner.asked[0] == "Was a successful?"
    assert agent.query({"instruction": "go", "rgb": 0}).history == ("b", "c")
    with pytest.raises(palme.InputError, match="answers questions"):
        Agent.load("kitchen", planner="oracle", retries=1)


def test_a_new_instruction_lets_the_skill_finish_and_wakes_a_finished_agent():
    planner = Scripted()
    agent = Agent(planner, TwoActions(), ROBOTS["tamp"])
    moved = [
        agent.act({"instruction": text, "rgb": 0}).any() for text in ["one", *["two"] * 6, " TWO.", "three"]
    ]
    assert moved == [True] * 6 + [False, False, True]
    assert planner.told == [("one", ()), ("two", ()), ("two", ("a",)), ("two", ("a", "b")), ("three", ())]
    assert agent.steps == ["a", "a", "b", "a"]


def test_typed_goals_and_corrections(cli, monkeypatch):
    Path("parrot.py").write_text(
        "from palme_policies import Plan\n"
        "class Parrot:\n"
        "    inputs = ()\n"
        "    def plan(self, goal, observation, history):\n"
        "        return Plan(tuple(goal.split(', '))[len(history):])\n"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    typed = "\ngo to the bin, go to the table, go to the user\n\ngo to the drawer\n\nopen the drawer\n"
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    result = cli.json("run", "kitchen", "--interactive", "--planner", "parrot:Parrot")
    assert result["steps"] == ["go to the bin", "go to the table", "go to the drawer", "open the drawer"]
    assert "No goal" in cli.error("run", "kitchen", "--interactive", "--planner", "noop")


def test_the_dialogue_is_the_papers_and_retries_do_not_lengthen_it(toy):
    robot = ROBOTS["kitchen"]
    planner = ModelPlanner(toy, robot.grammar, history=robot.history, stepwise=True)
    history = ("bring the tea to you", "go to the table", *["pick up the apple"] * 500)
    plan = planner.plan("An apple, please.", {"rgb": np.zeros((64, 96, 3), np.uint8)}, history)
    assert plan.prompt == (
        "Human: an apple, please Robot: bring the tea to you, go to the table, pick up the apple. "
        "I see <rgb>."
    )
    longest = sorted(robot.grammar.skills, key=lambda skill: len(toy.tokenizer.encode(skill)))
    query = Query("go", {"rgb": np.zeros((64, 96, 3), np.uint8)}, tuple(longest * 9))
    assert len(toy.read(planner._sentence(query))) < 320


def test_each_step_in_a_row_is_what_the_planner_is_asked(toy):
    frames = np.random.default_rng(0).integers(0, 256, (3, 8, 16, 3), np.uint8)
    skills, form = ["go to the table", "pick up the rice bar", "bring the rice bar to you"], DialogueForm()
    steps = [([frames[n]], Exchange("a snack, please", f"{skills[n]}.", skills[:n])) for n in range(3)]
    for length, kept in ((160, steps), (70, steps[::2])):
        row = pack(form.episode(steps), toy, length)
        logits = np.asarray(compiled(toy.network)(collate([row], len(row), toy.network.encoders)))[0]
        alone = [
            toy.logits([*form.prompt(seen, step), f" {step.answer}"])[
                -len(toy.tokenizer.encode(f" {step.answer}")) - 1 :
            ]
            for seen, step in kept
        ]
        np.testing.assert_allclose(logits[np.roll(row.scored, -1)], np.concatenate(alone), atol=1e-4)


def test_kitchen_rows_hold_several_steps(toy, tmp_path):
    source = KitchenSourceConfig(type="kitchen", steps=3, tasks={"multi": 1}).build(tmp_path, toy)
    for index in range(10):
        example = source.example(index, 0)
        steps = [part for part in example.prefix if isinstance(part, Pair)] + list(example.pairs)
        assert len(steps) == 3 and example.prefix[-1].shape == (64, 96, 3)
        for aim, colon, reply in (step.answer.partition(":") for step in steps):
            assert aim.strip() + colon in ROBOTS["kitchen"].aims
            assert reply in ROBOTS["kitchen"].grammar.automaton["start"]


def test_f1_of_a_planner_that_always_says_yes(cli, monkeypatch):
    Path("keen.py").write_text(
        "class Keen:\n"
        "    inputs, plan = (), None\n"
        "    def answer_batch(self, queries):\n"
        "        return ['Yes.'] * len(queries)\n"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    options = "--rows", "failure", "--episodes", 8, "--out", "keen"
    (row,) = cli.json("eval", "kitchen", "--planner", "keen:Keen", *options)["rows"]
    assert (row["successes"], row["f1"]) == (4, pytest.approx(2 / 3))  # precision 1/2, recall 1
    assert [episode.expected for episode in read_episodes(Path("keen"), "failure")] == ["Yes.", "No."] * 4


def test_the_other_robots_sources_teach_the_failure_question():
    answers = []
    for seed in range(60):
        scene, layout = draw_moment(seed, (3, 5)), any_layout(Random(seed))
        text, answer = tamp_questions.failure(scene, Random(seed), {})
        if colour := re.fullmatch(r"Was grasp the (\w+) object successful\?", text):
            assert (scene[colour[1]].z > 0.25) == (answer == "Yes.")
            answers.append(("tamp", answer))
        text, answer = table_questions.failure(layout, Random(seed)) or ("", "")
        if names := re.fullmatch(
            r"Was push the (.*) to the (\w+ (?:moon|cube|star|pentagon)) successful\?", text
        ):
            a, b = (layout[NAMES.index(name), 1:3] for name in names.groups())
            assert (np.linalg.norm(a - b) < 0.05) == (answer == "Yes.")
            answers.append(("table", answer))
    assert len(set(answers)) == 4


def test_a_history_that_outgrows_its_row_gives_way_to_an_earlier_step(small, tmp_path):
    config = KitchenSourceConfig(type="kitchen", observe="nothing", tasks={"multi": 1})
    source = config.build(tmp_path, small)
    examples = [source.example(index, 0) for index in range(20)]
    assert max(len(pack(example, small, 400)) for example in examples) > 90
    assert all(any(row.scored) and len(row) <= 90 for row in (pack(e, small, 90) for e in examples))
