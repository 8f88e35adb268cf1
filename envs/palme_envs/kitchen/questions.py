"""The paper's affordance and failure questions, and three that teach what planning rests on."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from palme_envs.grammar import NO, YES, was_successful
from palme_envs.kitchen import logic, practice
from palme_envs.kitchen.grammar import print_skill
from palme_envs.kitchen.logic import Goal, Skill
from palme_envs.kitchen.problems import beyond_reach
from palme_envs.kitchen.room import DRAWER, PLACES, SURFACES
from palme_envs.kitchen.scene import Scene
from palme_envs.kitchen.things import THINGS, WANTS

_VERB_SHARES = (2, 8, 2, 3, 1.5, 1.5)  # in the order of logic.VERBS


class Question(NamedTuple):
    text: str
    answer: str


def affordance(scene: Scene, skill: Skill) -> Question:
    return Question(
        f"Is it possible to {print_skill(skill)} here?", YES if logic.feasible(scene, skill) else NO
    )


def failure(scene: Scene, skill: Skill) -> Question:
    return Question(was_successful(print_skill(skill)), YES if logic.achieved(scene, skill) else NO)


def describe(scene: Scene) -> Question:
    place = scene.here or "floor"
    if place == DRAWER:
        place = "open drawer" if scene.is_open else "drawer"
    seen = [
        name + " far" * (place in SURFACES and not scene.can_be_reached(name)) for name in scene.in_view()
    ]
    return Question(
        "What do you see?", f"{place}: {', '.join(seen) or 'empty'}; {scene.held or 'nothing'} held."
    )


def left_to_do(scene: Scene, goal: Goal) -> Question:
    wishes = [f"{want} to {destination}" for want, destination in goal.pending(scene)]
    return Question("What is left?", f"{', '.join(wishes + ['shut'] * goal.shut_drawer) or 'nothing'}.")


def find(scene: Scene, random: Random) -> Question:
    """What the expert would take here for some want."""
    near = [want for want, names in WANTS.items() if set(names) & set(scene.in_view())]
    want = random.choice(near if near and random.random() < 0.55 else list(WANTS))
    found = (name for name in WANTS[want] if name in scene.in_view() and scene.can_be_reached(name))
    return Question(f"Find {want}", f"{next(found, 'no')}.")


def _spoilt(scene: Scene, skill: Skill, random: Random) -> Scene:
    """One small change, which may make the skill impossible."""
    verb, name = skill
    other = random.choice([thing for thing in THINGS if thing != name])
    changes: list[Callable[[], Scene]] = [
        lambda: logic.after(scene, skill),
        lambda: scene.with_base(random.choice(list(PLACES.values())).station),
    ]
    if not scene.held:
        changes.append(lambda: scene.holding(other))
    if name in THINGS:
        changes.append(lambda: scene.swapped(name, other))
    if verb == logic.PICK and scene.here in SURFACES:
        changes.append(lambda: scene.with_thing(name, beyond_reach(name, scene.here or "", random)))
    if verb == logic.PICK and scene.here == DRAWER:
        changes.append(lambda: scene.with_drawer(0))
    return random.choice(changes)()


def draw_question(kind: str, seed: int, yes: bool) -> tuple[Scene, Question]:
    """The skill is chosen before the answer is, so the wording says nothing of it."""
    random = Random(f"{kind} {seed}")
    verb = random.choices(logic.VERBS, _VERB_SHARES)[0]
    moments: list[practice.Moment] = []
    while not moments:
        episode = practice.draw_lesson("multi", random.getrandbits(96)).moments
        moments = [
            m for m in episode if m.skill and m.skill.verb == verb and logic.feasible(m.scene, m.skill)
        ]
    before, _, skill, _ = random.choice(moments)
    assert skill
    ask = QUESTIONS[kind]
    if yes:
        scene = before if ask is affordance else logic.after(before, skill)
        return scene, ask(scene, skill)
    while True:
        scene = (_spoilt if ask is affordance else practice.after_failure)(before, skill, random)
        if (question := ask(scene, skill)).answer == NO:
            return scene, question


def any_question(scene: Scene, random: Random) -> Question:
    """About the scene as it is, and mostly about what is in view."""
    verb, ask = random.choices(logic.VERBS, _VERB_SHARES)[0], random.choice((affordance, failure))
    if verb in (logic.OPEN, logic.CLOSE):
        return ask(scene, Skill(verb))
    near = [scene.here] if verb == logic.GO else [*scene.in_view(), scene.held, scene.held]
    name = random.choice(near) if random.random() < 0.7 else None
    return ask(scene, Skill(verb, name or random.choice(list(PLACES if verb == logic.GO else THINGS))))


QUESTIONS = {"affordance": affordance, "failure": failure}
