"""Model-written captions, questions and text about still lifes. None is a robot's question or a plan."""

from collections.abc import Callable, Sequence
from random import Random

from palme_envs.corpus.scenes import COLOURS, SHAPES, Solid, StillLife, draw_still_life
from palme_envs.grammar import NO, YES
from palme_envs.templates import choose

Question = tuple[str, str]


def _a(name: str) -> str:
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def _the(solid: Solid, random: Random) -> str:
    return f"the {solid.colour} {random.choice((solid.shape, 'object'))}"


def _listed(solids: Sequence[Solid], random: Random) -> str:
    """In any of several styles, so that the next item does not always come after the same words."""
    joint = choose(
        "{, |, |, then | and | and also |, and next to name is |, and after that there is }", random
    )
    remark = choose("{|||| (<shape>)|, which is <shape>| and it is <shape>}", random)
    items = (f"the {solid.colour} object{remark.replace('<shape>', _a(solid.shape))}" for solid in solids)
    return f"{joint.join(items) or 'nothing'}."


def _any(scene: StillLife, random: Random) -> tuple[list[Solid], int]:
    """A solid as its tower and its level."""
    return random.choice([(tower, level) for tower in scene.towers for level in range(len(tower))])


def caption(scene: StillLife, random: Random) -> Question:
    towers = (" on ".join(_a(solid.name) for solid in reversed(tower)) for tower in scene.towers)
    return choose(
        "{Describe the picture|Write a caption|What is in this picture?}", random
    ), f"{', '.join(towers)}."


def _count(scene: StillLife, random: Random) -> Question:
    shape = random.choice((*SHAPES, "object"))
    count = sum(shape in (solid.shape, "object") for solid in scene.solids)
    return f"How many {shape}{'e' * shape.endswith('x')}s are there?", f"{count}."


def _presence(scene: StillLife, random: Random) -> Question:
    colour = random.choice(list(COLOURS))
    return f"Is there {_a(colour)} object?", YES if any(s.colour == colour for s in scene.solids) else NO


def _shape(scene: StillLife, random: Random) -> Question:
    solid = random.choice(scene.solids)
    return f"What shape is the {solid.colour} object?", f"{_a(solid.shape)}."


def _side(scene: StillLife, random: Random) -> Question:
    side = random.choice(("left", "right"))
    return f"What stands farthest {side}?", _listed(scene.towers[0 if side == "left" else -1][::-1], random)


def _carried(scene: StillLife, random: Random) -> Question:
    tower, level = _any(scene, random)
    text = choose("What {is|lies} {on top of|above|on} <it>?", random)
    return text.replace("<it>", _the(tower[level], random)), _listed(tower[:level:-1], random)


def _carrier(scene: StillLife, random: Random) -> Question:
    tower, level = _any(scene, random)
    answer = _listed([tower[level - 1]], random) if level else "the floor."
    return f"What does {_the(tower[level], random)} rest on?", answer


def _above(scene: StillLife, solid: Solid) -> list[Solid]:
    return next(tower[: tower.index(solid) : -1] for tower in scene.towers if solid in tower)


def _down_to(scene: StillLife, random: Random) -> Question:
    solid = random.choice(scene.solids)
    text = choose("{Name|List} the objects {from the top |}down to <it>{.| in its tower.}", random)
    return text.replace("<it>", _the(solid, random)), _listed([*_above(scene, solid), solid], random)


def _either(scene: StillLife, random: Random) -> Question:
    """About two solids at once."""
    chosen, backwards = random.sample(scene.solids, 2), random.random() < 0.5
    above = list(dict.fromkeys(s for one in chosen[:: -1 if backwards else 1] for s in _above(scene, one)))
    both = choose(" {and|or} ", random).join(_the(solid, random) for solid in chosen)
    opening = "Backwards, " * backwards + random.choice(("name", "list"))
    if random.random() < 0.3:
        return f"{opening} what covers {both}.".capitalize(), _listed(above, random)
    others = [solid for solid in above if solid not in chosen]
    text = f"{opening} what else covers {both}, then those two."
    return text.capitalize(), _listed([*others, *chosen], random)


def _rests(scene: StillLife, random: Random) -> Question:
    tower, level = _any(scene, random)
    other = tower[level - 1] if level and random.random() < 0.6 else random.choice(scene.solids)
    text = f"Is {_the(tower[level], random)} right on top of {_the(other, random)}?"
    return text, YES if level and other == tower[level - 1] else NO


_QUESTIONS: dict[Callable[[StillLife, Random], Question], float] = {
    _count: 1,
    _presence: 1,
    _shape: 1,
    _side: 1,
    _carried: 3,
    _carrier: 1.5,
    _down_to: 3,
    _either: 5,
    _rests: 1.5,
}


def question(scene: StillLife, random: Random) -> Question:
    return random.choices(list(_QUESTIONS), list(_QUESTIONS.values()))[0](scene, random)


def document(random: Random) -> str:
    """A still life in words alone, with questions that the words answer."""
    scene = draw_still_life(random)
    opening = choose("From left to right {there is|you see|I see|the picture has} ", random)
    asked = (" ".join(question(scene, random)) for _ in range(random.randint(2, 5)))
    return " ".join([opening + caption(scene, random)[1], *asked])
