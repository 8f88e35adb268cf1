import difflib
import itertools
import re
import subprocess
import sys
from collections import deque
from random import Random

import pytest

from palme_envs.grammar import Plan
from palme_envs.seeds import scene_seeds
from palme_envs.tamp import practice, wordings
from palme_envs.tamp.grammar import GRAMMAR, print_skill
from palme_envs.tamp.logic import Goal, Layout, Skill, count_moves, plan_fault, shortest_plan
from palme_envs.tamp.problems import draw_problem, possible_goals
from palme_envs.tamp.scene import Scene
from palme_experiments.evaluation import tamp_cases


def supports_by_height(scene):
    """What each cube rests on, from poses alone."""

    def under(cube):
        lower = [
            c for c in scene.cubes if c.z < cube.z - 0.02 and abs(c.x - cube.x) + abs(c.y - cube.y) < 0.05
        ]
        return max(lower, key=lambda c: c.z).name if lower else "table"

    return {cube.name: "hand" if cube.name == scene.held else under(cube) for cube in scene.cubes}


def successors(on):
    held = next((name for name in on if on[name] == "hand"), None)
    clear = [name for name in on if name not in on.values() and name != held]
    if held:
        return {Skill("place", name): on | {held: name} for name in (*clear, "table")}
    return {Skill("grasp", name): on | {name: "hand"} for name in clear}


def fewest_skills(on, goal):
    queue, seen = deque([(on, 0)]), set()
    while True:
        on, depth = queue.popleft()
        if on[goal.cube] == (goal.onto or "hand"):
            return depth
        for state in successors(on).values():
            if (key := tuple(state.values())) not in seen:
                seen.add(key)
                queue.append((state, depth + 1))


def test_the_oracle_is_as_short_as_breadth_first_search():
    for seed in range(60):
        scene = practice.draw_moment(seed, (3, 5))
        layout = Scene.from_state(scene.to_state()).layout
        goals = [*possible_goals(layout, "p1"), *possible_goals(layout, "p2"), Goal(layout.names[0], "table")]
        for goal in goals:
            on, plan = supports_by_height(scene), shortest_plan(layout, goal)
            assert len(plan) == fewest_skills(on, goal)
            for skill in plan:
                on = successors(on)[skill]
            assert on[goal.cube] == (goal.onto or "hand")


def test_plans_are_judged_by_feasibility_goal_and_length():
    layout, goal = Layout((("red", "blue"), ("green",))), Goal("red")
    aside, finish = [Skill("grasp", "blue"), Skill("place", "green")], [Skill("grasp", "red")]
    waste = [Skill("grasp", "green"), Skill("place", "table")]
    assert plan_fault(layout, goal, aside + finish) is None
    assert plan_fault(layout, goal, waste + aside + finish) is None
    assert plan_fault(layout, goal, 2 * waste + aside + finish) == "plan too long"
    assert plan_fault(layout, goal, finish) == "infeasible step"
    assert plan_fault(layout, goal, aside) == "goal not reached"


@pytest.mark.parametrize("task", ["p1", "p2"])
def test_no_problem_starts_solved_and_most_are_blocked(task):
    problems = [draw_problem(task, seed) for seed in range(400)]
    moves = [count_moves(shortest_plan(scene.layout, goal)) for scene, goal in problems]
    assert min(moves) == 1
    assert sum(count > 1 for count in moves) == 300
    assert {len(scene.cubes) for scene, _ in problems} == {3, 4, 5}
    assert {len(pile) for scene, _ in problems for pile in scene.layout.piles} == {1, 2, 3, 4}


def scene_of(case):
    return Scene.from_state(case.observe(())["state"])


def test_questions_are_balanced_and_true():
    for seed in range(200):
        q2, q3, q4 = (tamp_cases.question(task, (3, 5), seed, "test") for task in ("q2", "q3", "q4"))
        named = [re.findall(r"the (\w+) object", case.text) for case in (q2, q3, q4)]
        y = scene_of(q2)[named[0][0]].y
        assert ("left" if y < -0.28 / 3 else "right" if y > 0.28 / 3 else "center") in q2.expected
        lower, upper = (scene_of(q3)[name] for name in named[1])
        below = lower.z < upper.z and lower.distance(upper) < 0.03
        assert q3.expected.startswith("Yes") == below == (seed % 2 == 0)
        on = supports_by_height(scene_of(q4))
        for skill in map(Skill, ("grasp", "place", "grasp"), named[2], strict=False):
            on = on and successors(on).get(skill)
        assert q4.expected.startswith("Yes") == bool(on) == (seed % 2 == 0)


def test_plans_print_as_in_the_paper_and_parse_back():
    skills = "grasp the orange object", "place it on the table", "grasp the green object"
    text = "First grasp the orange object and place it on the table, then grasp the green object."
    assert GRAMMAR.print(Plan(skills)) == text
    for seed in range(200):
        layout = practice.draw_moment(seed, (3, 8)).layout
        for draw in practice.REQUESTS.values():
            reply = draw(layout, Random(seed), "train").reply
            assert GRAMMAR.parse(GRAMMAR.print(reply)) == reply
    assert print_skill(Skill("place", "red")) in GRAMMAR.skills


def test_seed_ranges_are_disjoint():
    blocks = itertools.product(("test", "validation", "train"), (0, 1, 2**32 - 1))
    ranges = sorted(
        (scene_seeds(split, 10**6, block) for split, block in blocks), key=lambda seeds: seeds.start
    )
    assert all(a.stop <= b.start for a, b in itertools.pairwise(ranges))
    assert 7 in scene_seeds("test", 8)


@pytest.mark.parametrize("kind", ["grasp", "stack"])
def test_held_out_structures_are_no_near_copies(kind):
    def words(template):
        return re.findall(r"<\w+>|[\w']+", template.lower())

    random = Random(0)
    seen = {wordings.draw_template(kind, random) for _ in range(4000)}
    for template in wordings.HELD_OUT["test"][kind]:
        matcher = difflib.SequenceMatcher(b=words(template))
        for other in seen:
            matcher.set_seq1(words(other))
            unmatched = len(words(template)) - sum(block.size for block in matcher.get_matching_blocks())
            assert unmatched >= 2, (template, other)


def test_held_out_words_are_nowhere_in_training():
    training = set(re.findall(r"[a-z]+", str(wordings.TRAINING).lower()))
    for split, kind in itertools.product(("test", "validation"), ("verbs", "things", "colours")):
        assert not training & set(wordings.word_list(kind, split))


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("palme_envs.robots", ["pybullet", "jax"]),
        ("palme_envs.tamp.env", ["jax"]),
        ("palme_experiments.cli", ["jax"]),
    ],
)
def test_light_imports(module, absent):
    script = f"import sys, {module}; sys.exit(any(name in sys.modules for name in {absent}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_free_goals_share_no_template_with_training():
    def shape(text):
        words = re.sub(r"<cube>|<base>|\b(the|a|cube|block|one)\b", " ", text.lower())
        return tuple(re.findall(r"[a-z']+", words))

    random, blanks = Random(0), {"cube": "<cube>", "base": "<base>"}
    trained = {
        shape(wordings.fill(wordings.draw_template(kind, random), blanks, random))
        for kind in ("grasp", "stack") * 10_000
    }
    free = {shape(text) for _, text in wordings.FREE}
    assert len(free) == 50 and not free & trained
