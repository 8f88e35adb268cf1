"""What a model practises on: scenes from every stage of an episode, and requests about them."""

import functools
from collections.abc import Callable
from random import Random

from palme_envs.grammar import Plan
from palme_envs.tamp import requests, wordings
from palme_envs.tamp.grammar import print_skill
from palme_envs.tamp.logic import TABLE, Goal, Layout, Skill, count_moves, shortest_plan
from palme_envs.tamp.problems import possible_goals
from palme_envs.tamp.scene import HOME, Scene, draw_scene, stacked

_GRIP_ERROR = 0.0007  # metres between a held cube and the hand's home


def draw_moment(seed: int, cubes: tuple[int, int], alike: bool = False, two_piles: bool = False) -> Scene:
    """A starting scene, perhaps after one cube was restacked, perhaps with one in the gripper.

    With `two_piles`, two have cubes on top, as is usual only among many cubes.
    """
    random = Random(seed)
    scene = draw_scene(random, random.randint(*cubes), alike)
    while two_piles and cubes[1] > 3 and sum(len(pile) > 1 for pile in scene.layout.piles) < 2:
        scene = draw_scene(random, random.randint(*cubes), alike)
    if len(scene.layout.piles) > 1 and random.random() < 0.2:
        source, destination = random.sample(scene.layout.piles, 2)
        moved = stacked(scene[source[-1]], scene[destination[-1]], random)
        # The moved cube may hide part of another, as happens in episodes, but never most of it.
        if all(
            moved.overlap_in_view(c) < c.size for c in scene.cubes if c.name not in (moved.name, *destination)
        ):
            scene = scene.with_cube(moved)
    if random.random() < 0.25:
        cube = scene[random.choice(scene.layout.piles)[-1]]
        x, y, z = (float(axis) + random.gauss(0, _GRIP_ERROR) for axis in HOME[:3])
        scene = scene.with_cube(cube._replace(x=x, y=y, z=z, yaw=random.gauss(0, 0.01)), cube.name)
    return scene


def _draw_goal(layout: Layout, task: str, random: Random) -> Goal:
    """Freely drawn goals are mostly one move away, so favour the reached, the under way and the blocked."""
    goals = (
        [Goal(name, TABLE) for name in layout.names] if task == "unstack" else possible_goals(layout, task)
    )
    if task == "p2-lookalike":  # both cubes are in piles, so only a close look tells whether the goal holds
        alike = [
            g for g in goals if layout.support(g.cube) not in (TABLE, None) and layout.above(g.onto or TABLE)
        ]
        unreached = [goal for goal in alike if not goal.holds_in(layout)]
        return random.choice((unreached if random.random() < 0.4 else alike) or alike or goals)
    chance = random.random()
    if chance < 0.15:
        goals = [goal for goal in goals if goal.holds_in(layout)] or goals
    elif chance < 0.45 and layout.held:
        goals = [goal for goal in goals if goal.cube == layout.held]
    return max(random.choices(goals, k=2), key=lambda goal: count_moves(shortest_plan(layout, goal)))


def possible_request(task: str, layout: Layout, random: Random, split: str) -> requests.Request:
    goal = _draw_goal(layout, task, random)
    return _request(goal, shortest_plan(layout, goal), random, split)


def buried_request(layout: Layout, random: Random, split: str) -> requests.Request | None:
    """Both cubes are covered, in different piles: rare among few cubes, and common among many."""
    goals = [
        goal
        for goal in possible_goals(layout, "p2")
        if layout.above(goal.cube)
        and layout.above(goal.onto or TABLE)
        and goal.onto not in layout.pile_of(goal.cube)
    ]
    if not goals:
        return None
    goal = random.choice(goals)
    return _request(goal, shortest_plan(layout, goal), random, split)


def begun_request(layout: Layout, random: Random, split: str) -> requests.Request | None:
    """A plan to finish that has wasted some moves. Few cubes then give plans as long as many cubes need."""
    goal = max(
        random.choices(possible_goals(layout, "p2"), k=4), key=lambda g: count_moves(shortest_plan(layout, g))
    )
    if layout.held or goal.holds_in(layout):
        return None
    begun: list[Skill] = []
    for _ in range(random.randint(2, 5)):
        idle = [pile[-1] for pile in layout.piles if len(pile) == 1 and pile[0] not in goal]
        useful = shortest_plan(layout, goal)[:-2][:1]
        if not (names := random.choices(idle, k=2 if idle else 0) + [skill.name for skill in useful]):
            break
        begun += [Skill("grasp", random.choice(names)), Skill("place", TABLE)]
        layout = layout.after_all(begun[-2:]) or layout
    return _request(goal, begun + shortest_plan(layout, goal), random, split)._replace(
        moves_given=len(begun) // 2
    )


def _request(goal: Goal, skills: list[Skill], random: Random, split: str) -> requests.Request:
    plan = Plan(tuple(map(print_skill, skills)))
    template = wordings.draw_template(wordings.kind_of(goal), random, split)
    return requests.Request(template, wordings.noun_phrases(goal, random, split), plan)


POSSIBLE = ("p1", "p2", "p2-lookalike", "unstack")
# Each takes a layout, a random generator and the split of the wordings.
REQUESTS: dict[str, Callable[[Layout, Random, str], requests.Request]] = {
    **{task: functools.partial(possible_request, task) for task in POSSIBLE},
    "absent-object": requests.absent_object,
    "unknown-skill": requests.unknown_skill,
}
# These give None where the scene has no such request.
HARD: dict[str, Callable[[Layout, Random, str], requests.Request | None]] = {
    "p2-buried": buried_request,
    "p2-begun": begun_request,
}
BY_NAME = HARD | {"absent-colour": functools.partial(requests.absent_object, by_colour=1.0)}


def draw_history(layout: Layout, random: Random) -> list[str]:
    """Skills that may have led here. Some failed or were undone, so only the image can be trusted."""
    names = layout.names
    last = random.choice(layout.piles)[-1]
    skills = [Skill("grasp", last), Skill("place", layout.support(last) or TABLE)]
    if layout.held:
        skills.append(Skill("grasp", layout.held))
    if random.random() < 0.3:
        skills += [Skill("grasp", random.choice(names)), Skill("place", random.choice([*names, TABLE]))]
        del skills[len(skills) - random.randint(0, 1) :]
    if skills[-1].verb == "grasp" and random.random() < 0.5:
        skills = skills[-1:]
    return [print_skill(skill) for skill in skills]


def with_odd_nouns(request: requests.Request, random: Random) -> requests.Request:
    """The cubes are called by made-up words, so that only their colours say which is meant."""
    nouns = wordings.TRAINING["slots"]["noun"]
    phrases = {
        role: " ".join(requests.made_up_word(random) if word in nouns else word for word in phrase.split())
        for role, phrase in request.phrases.items()
    }
    return request._replace(phrases=phrases)


def with_long_filler(template: str, random: Random) -> str:
    """Up to a clause of words that say nothing, at each end."""
    filler = wordings.word_list("filler")
    before, after = (random.choices(filler, k=random.randint(0, 8)) for _ in range(2))
    return " ".join([*before, template, *after]).replace(" ,", ",")


def scatter_filler(template: str, random: Random, stray_words: float = 0.0) -> str:
    """Adds words that say nothing and drops a few, so that no fixed sentence shape can be relied on.

    `stray_words` is the share of filler runs with a word from refused requests, here in a harmless place.
    """
    filler = wordings.word_list("filler")
    words = [word for word in template.split() if word not in filler or random.random() > 0.1]
    if "_" not in words:
        for _ in range(random.randint(0, 2)):
            words.insert(random.randint(0, len(words)), "_")
        words = ["_", *words, "_"]
    text: list[str] = []
    for word in words:
        run = random.choices(filler, k=random.choice((0, 0, 0, 1, 1, 2, 3, 4))) if word == "_" else [word]
        # Never last in its run, where it could be taken for the verb of what follows.
        if word == "_" and len(run) > 1 and random.random() < 0.3:
            run[random.randrange(len(run) - 1)] = requests.made_up_word(random)
        if stray_words and len(run) > 1 and random.random() < stray_words:
            stray = random.choice(wordings.word_list(random.choice(("verbs", "things"))))
            run[random.randrange(len(run) - 1)] = stray
        text += run
    return " ".join(text).replace(" ,", ",").replace(" .", ".").replace(" :", ":") or template
