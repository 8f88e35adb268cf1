import itertools
from random import Random

import gymnasium
import numpy as np
import pytest

from palme_envs.grammar import Plan
from palme_envs.language_table import board, errands, goals, layouts, practice, wordings
from palme_envs.language_table.goals import ALONG, BESIDE, SEPARATE, TO_BLOCK, TO_PLACE, Goal
from palme_envs.language_table.grammar import GRAMMAR, parse_command, print_command
from palme_envs.language_table.problems import UNSEEN_PAIRS, draw_problem
from palme_envs.language_table.questions import QUESTIONS
from palme_envs.language_table.skills import EFFECTOR_INPUTS, PushSkills
from palme_envs.robots import ROBOTS
from palme_experiments.episodes import run_episode
from palme_experiments.training.push import reading
from palme_policies import Agent
from palme_policies.planners import RandomPlanner

A, B, C = board.EIGHT[:3]


def layout_of(points):
    blocks = board.EIGHT[: len(points)]
    return layouts.as_layout({block: (*point, 0.0) for block, point in zip(blocks, points, strict=True)})


START = layout_of([(0.4, 0.0), (0.4, 0.06), (0.3, 0.2)])


@pytest.mark.parametrize(
    ("goal", "inside", "outside"),
    [
        (Goal(TO_BLOCK, A, C), (0.3, 0.151), (0.3, 0.149)),
        (Goal("closest", A, C, "top"), (0.349, 0.2), (0.351, 0.2)),
        (Goal(TO_PLACE, A, where="top left"), (0.239, -0.3048), (0.241, -0.3048)),
        (Goal(TO_PLACE, A, where="bottom"), (0.575, 0.114), (0.575, 0.116)),
        (Goal(TO_PLACE, A, where="center"), (0.35, -0.099), (0.35, -0.101)),
        (Goal(ALONG, A, where="top", slightly=True), (0.349, 0.0), (0.351, 0.0)),
        (Goal(ALONG, A, where="left"), (0.4, -0.349), (0.4, -0.351)),
        (Goal(ALONG, A, where="bottom right"), (0.507, 0.107), (0.505, 0.105)),
        (Goal(BESIDE, A, C, "left"), (0.3, 0.073), (0.3, 0.071)),
        (Goal(BESIDE, A, C, "bottom"), (0.36, 0.239), (0.36, 0.241)),
        (Goal(BESIDE, A, C, "top left"), (0.217, 0.156), (0.215, 0.156)),
        (Goal(SEPARATE, A), (0.4, -0.016), (0.4, -0.014)),
        (Goal(SEPARATE, A), (0.524, 0.06), (0.526, 0.06)),
    ],
)
def test_each_rule_has_its_published_limit(goal, inside, outside):
    def reached(point):
        return goals.holds(goal, START, layout_of([point, (0.4, 0.06), (0.3, 0.2)]))

    assert reached(inside) and not reached(outside)


def test_dragging_the_other_block_along_does_not_count():
    goal = Goal(BESIDE, A, C, "left")
    assert goals.holds(goal, START, layout_of([(0.349, 0.13), (0.4, 0.06), (0.349, 0.2)]))
    assert not goals.holds(goal, START, layout_of([(0.351, 0.13), (0.4, 0.06), (0.351, 0.2)]))


def test_sorting_takes_any_corners_but_one_for_each_colour():
    corners = [(0.2, -0.25), (0.2, 0.25), (0.5, -0.25), (0.5, 0.25)]

    def sorted_with(order):
        layout = layout_of([corners[index] for index in order])
        return goals.holds(Goal("sort"), layout, layout)

    assert all(sorted_with(np.repeat(order, 2)) for order in itertools.permutations(range(4)))
    assert not sorted_with([0, 0, 0, 0, 2, 2, 3, 3])
    assert not sorted_with([0, 1, 0, 1, 2, 2, 3, 3])


def test_a_group_holds_its_own_side_and_no_more():
    start = layout_of([(0.25, -0.1), (0.5, -0.1), (0.4, -0.2), (0.4, 0.1)])

    def grouped(third, other):
        return goals.holds(
            Goal("group", where="left"), start, layout_of([(0.38, -0.1), (0.42, -0.1), third, other])
        )

    assert grouped((0.4, -0.219), (0.4, 0.01))
    assert not grouped((0.4, -0.221), (0.4, 0.01))
    assert not grouped((0.4, -0.15), (0.2, -0.01))


def test_a_lines_width_agrees_with_a_search_over_angles():
    random = np.random.default_rng(0)
    angles = np.linspace(0, np.pi, 20_000)
    for _ in range(30):
        turn = np.exp(1j * random.uniform(0, np.pi))
        points = (random.uniform(-0.2, 0.2, 8) + 1j * random.normal(0, 0.02, 8)) * turn
        narrowest = np.ptp((points * np.exp(1j * angles)[:, None]).imag, axis=1).min() / 2
        layout = layout_of(np.column_stack([points.real, points.imag]))
        assert goals.half_width(board.centres(layout)[list(board.EIGHT)]) == pytest.approx(
            narrowest, abs=3e-5
        )
        assert goals.holds(Goal("line"), layout, layout) == (narrowest < 0.03)


def test_closest_names_the_nearest_block_and_its_partner():
    for seed in range(50):
        layout, _, goal = draw_problem("closest", Random(seed))
        distances = {b: np.linalg.norm(layout[b, 1:3] - board.PLACES[goal.where]) for b in board.EIGHT}
        assert goal.block == min(distances, key=distances.get) != goal.other
        assert board.NAMES[goal.block].split()[0] == board.NAMES[goal.other].split()[0]


def test_commands_survive_printing_parsing_and_encoding():
    for text in GRAMMAR.skills:
        command = parse_command(text)
        assert print_command(command) == text
        assert Goal.decode(command.encode()) == command
        assert GRAMMAR.parse(" " + GRAMMAR.print(Plan((text,)))) == Plan((text,))
    planner = RandomPlanner(GRAMMAR)
    assert len({planner.plan(str(seed), {}, ()).skills for seed in range(100)}) > 80


def test_a_short_name_is_used_only_where_it_is_unambiguous():
    def phrases(blocks):
        layout = layouts.draw_start(blocks, Random(0))[0]
        return {
            wordings.block_phrase(board.NAMES.index("red moon"), layout, Random(seed)) for seed in range(40)
        }

    assert phrases(board.FOUR) == {"the red moon", "the red block", "the moon"}
    assert phrases(board.EIGHT) == {"the red moon"}


def test_the_policy_never_trains_on_an_unseen_pair():
    pairs = [[board.NAMES[block] for block in pair] for pair in UNSEEN_PAIRS]

    def names_one(text):
        return any(first in text and second in text for first, second in pairs)

    env = gymnasium.make("palme/LanguageTable-v0", task=BESIDE, held_out=True, frames=False)
    assert all(names_one(env.reset(seed=seed)[0]["instruction"]) for seed in range(20))
    for text, _, aim in itertools.islice(reading.draw_commands(Random(0)), 5000):
        assert not any(aim.block in pair and aim.references[list(pair)].any() for pair in UNSEEN_PAIRS)
        assert not names_one(text), text


def test_questions_about_a_known_board():
    layout = layout_of([(0.2, -0.25), (0.2, -0.205), (0.5, 0.02)])  # red moon, red pentagon, blue moon
    asked = {ask(layout, Random(seed)) for ask in QUESTIONS.values() for seed in range(300)}
    answers = dict(asked - {None})
    assert len(answers) == len(asked) - 1
    assert answers["Where is the red moon?"] == "Near the top left corner."
    assert answers["Which block is closest to the bottom right corner?"] == "The blue moon."
    assert answers["Which block is closest to the blue moon?"] == "The red pentagon."
    assert answers["Is the red moon next to the red pentagon?"] == "Yes."
    assert answers["Is the red moon next to the blue moon?"] == "No."
    assert answers["How many blocks are on the left side?"] == "2."


@pytest.mark.parametrize("task", ["sort", "group", "line", "sort-underway", "group-underway"])
def test_a_planner_is_taught_done_only_where_the_goal_holds(task):
    random, done = Random(0), 0
    for layout, requests in (practice.LESSONS[task](random) for _ in range(300)):
        for request in requests:
            done += not request.reply.skills
            assert request.reply.skills or goals.holds(request.goal, layout, layout)
    assert done > 30


def test_an_errand_moves_only_the_few_blocks_that_it_names_and_ends_when_they_are_there():
    random, done = Random(0), []
    for layout, requests in (errands.lesson(random) for _ in range(1000)):
        for template, goal, _, reply in requests:
            named = [b for b in board.EIGHT if any(word in template for word in board.NAMES[b].split())]
            named = named or goals.on_side(layout, "left" if "left" in template else "right")
            wanted = [goal._replace(block=block) for block in named]
            assert len(named) <= 4 and {parse_command(skill) for skill in reply.skills} <= set(wanted)
            done.append(not reply.skills)
            assert reply.skills or all(goals.holds(command, layout, layout) for command in wanted)
    assert 0.15 < np.mean(done) < 0.5


@pytest.mark.parametrize("task", goals.TASKS[:-1])
def test_the_experts_solve_each_task(task):
    robot, count = ("language-table", 4) if task in goals.LONG_TASKS else ("push", 12)
    agent = Agent.load(robot, planner="oracle", policy="scripted")
    assert sum(run_episode(agent, robot, {"task": task}, seed).success for seed in range(count)) >= count - 1


@pytest.mark.parametrize("task", goals.LONG_TASKS)
def test_a_disturbance_defeats_the_first_plan_but_not_a_new_one(task):
    def run(replan):
        agent = Agent.load("language-table", planner="oracle", policy="scripted", replan=replan)
        return run_episode(agent, "language-table", {"task": task, "disturb": True}, 1)

    again = run(True)
    assert again.success and len(again.events) == 1
    assert not run(False).success


def test_a_command_runs_for_at_most_forty_steps_and_ends_in_a_pause():
    seen, _ = gymnasium.make("palme/LanguageTable-v0", frames=False).reset(seed=0)
    policy = ROBOTS["language-table"].scripted_policy()
    policy.start("push the red moon to the top left corner")
    actions = list(
        itertools.takewhile(lambda action: action is not None, (policy.act(seen) for _ in range(99)))
    )
    assert [bool(action.any()) for action in actions] == [True] * 39 + [False]
    policy.start("push the red star to the top left corner")  # it is not on the board
    assert not policy.act(seen).any() and policy.act(seen) is None


def test_only_a_repeated_command_backs_the_pusher_away_first():
    class OneStepRight:
        inputs = ()

        def reset(self):
            self.steps = 0

        def act(self, observation):
            self.steps += 1
            self.arrived = self.steps > 1
            return np.array([0, 0.0 if self.arrived else 0.02])

    skills, still = PushSkills(OneStepRight()), dict.fromkeys(EFFECTOR_INPUTS, np.zeros(2))

    def moves(command):
        skills.start(command)
        return [np.sign(skills.act(still)[1]) for _ in range(2)]

    assert [moves(command) for command in "abb"] == [[1, 0], [1, 0], [-1, -1]]
    skills.new_episode()
    assert moves("b") == [1, 0]
