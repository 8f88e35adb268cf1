"""Questions with their true answers: the paper's q1 to q4, and two short ones that teach perception."""

from collections.abc import Callable, Mapping
from random import Random
from typing import NamedTuple

from palme_envs.grammar import NO, YES, was_successful
from palme_envs.tamp.grammar import print_skill, refer
from palme_envs.tamp.logic import TABLE, Skill
from palme_envs.tamp.scene import COLOURS, Y_RANGE, Cube, Scene


class Question(NamedTuple):
    text: str
    answer: str


def _region(cube: Cube) -> str:
    third = Y_RANGE[1] / 3
    return "on the left" if cube.y < -third else "on the right" if cube.y > third else "in the center"


def colour(scene: Scene, random: Random, referrals: Mapping[str, str]) -> Question:
    """q1, which only a model with referrals can be asked."""
    cube = random.choice(scene.cubes)
    return Question(f"What is the color of {referrals[cube.name]}?", f"It is {cube.colour}.")


def inventory(scene: Scene, random: Random, referrals: Mapping[str, str]) -> Question:
    """`describe` for a model with referrals: each cube's colour and support by number, or the reverse."""
    names = {**referrals, TABLE: TABLE, "": "nothing"}
    if scene.alike or random.random() < 0.5:
        cubes = sorted(scene.cubes, key=lambda cube: referrals[cube.name])
        parts = [f"{names[c.name]} {c.colour} on {names[scene.layout.support(c.name) or '']}" for c in cubes]
        return Question("What do you see?", f"{', '.join(parts)}.")
    cubes = sorted(scene.cubes, key=lambda cube: list(COLOURS).index(cube.colour))
    parts = [f"{cube.colour} {names[cube.name]} {_region(cube).split()[-1]}" for cube in cubes]
    return Question("Where is each?", f"{', '.join(parts)}.")


def where(scene: Scene, random: Random, yes: bool) -> Question | None:
    """q2. Left and right are the camera's; each region is a third of the workspace."""
    cube = random.choice(scene.resting())
    return Question(
        f"Is the {cube.name} object left, right, or center of the table?",
        f"The {cube.name} object is {_region(cube)} of the table.",
    )


def below(scene: Scene, random: Random, yes: bool) -> Question | None:
    """q3. Below means lower in the same pile."""
    layout = scene.layout
    pairs = [(a, b) for a in layout.names for b in layout.names if a != b and (b in layout.above(a)) == yes]
    if not pairs:
        return None
    lower, upper = random.choice(pairs)
    return Question(
        f"Is the {lower} object below the {upper} object?",
        f"{'Yes' if yes else 'No'}, the {lower} object is {'' if yes else 'not '}below the {upper} object.",
    )


def feasible(scene: Scene, random: Random, yes: bool) -> Question | None:
    """q4."""
    names = scene.layout.names
    for _ in range(0 if scene.held else 40):
        (first, onto), last = random.sample(names, 2), random.choice(names)
        skills = Skill("grasp", first), Skill("place", onto), Skill("grasp", last)
        if (scene.layout.after_all(skills) is not None) == yes:
            return Question(
                f"Is it possible to first grasp the {first} object, then place it on the {onto} object, "
                f"and then grasp the {last} object?",
                "Yes, this is possible." if yes else "No, this is not possible.",
            )
    return None


def describe(scene: Scene, random: Random, yes: bool) -> Question | None:
    """What each cube rests on, in the fixed order of the colours."""
    layout = scene.layout
    parts = [f"{name} on {layout.support(name) or 'nothing'}" for name in COLOURS if name in layout.names]
    return Question("What do you see?", f"{', '.join(parts)}.")


def locate(scene: Scene, random: Random, yes: bool) -> Question | None:
    """The pile that holds a colour, from the top down, and its region."""
    layout = scene.layout
    name = random.choice(layout.names if yes else list(COLOURS))
    if pile := layout.pile_of(name):
        answer = f"{' on '.join(reversed(pile))}, {_region(scene[name]).split()[-1]}"
    else:
        answer = "held" if name == layout.held else "nowhere"
    return Question(f"Where is {name}?", f"{answer}.")


def failure(scene: Scene, random: Random, referrals: Mapping[str, str]) -> Question:
    """What an agent with retries asks. Placing has worked if the hand is empty and the base is covered."""
    layout, yes = scene.layout, random.random() < 0.5
    worked = {Skill("grasp", name): name == scene.held for name in layout.names}
    worked |= {
        Skill("place", name): not scene.held and bool(layout.above(name))
        for name in layout.names
        if name != scene.held
    }
    worked[Skill("place", TABLE)] = not scene.held
    skill = random.choice([skill for skill in worked if worked[skill] == yes] or list(worked))
    return Question(was_successful(refer(print_skill(skill), referrals)), YES if worked[skill] else NO)


# Each gives a question whose answer is `yes` (where it has such an answer), or None if the scene has none.
QUESTIONS: dict[str, Callable[[Scene, Random, bool], Question | None]] = {
    "q2": where,
    "q3": below,
    "q4": feasible,
    "describe": describe,
    "locate": locate,
}
