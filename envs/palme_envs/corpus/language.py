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


def _listed(scene: StillLife, solids: Sequence[Solid], random: Random) -> str:
    """In any of several styles, so that the next item does not always come after the same words."""
    joint = choose(
        "{, |, |, then | and | and also |, and next to name is |, and after that there is }", random
    )
    remark = "" if scene.tidy else choose("{|||| (<shape>)|, which is <shape>| and it is <shape>}", random)
    items = (f"the {solid.colour} object{remark.replace('<shape>', _a(solid.shape))}" for solid in solids)
    return f"{joint.join(items) or 'nothing'}."


def _any(scene: StillLife, random: Random) -> tuple[list[Solid], int]:
    """A solid as its tower and its level."""
    return random.choice(
        [(t, level) for t in scene.towers for level in range(len(t)) for _ in _turns(scene, t)]
    )


def _turns(scene: StillLife, tower: list[Solid]) -> range:
    """In a tidy scene, taller towers are asked about more: there is more to say."""
    return range(len(tower) if scene.tidy else 1)


def _some(scene: StillLife, count: int, random: Random) -> list[Solid]:
    """In a tidy scene, covered solids are asked about more."""
    if not scene.tidy:
        return random.sample(scene.solids, count)
    drawn = (random.sample(scene.solids, count) for _ in range(random.randint(1, 3)))
    return max(drawn, key=lambda solids: sum(bool(_above(scene, solid)) for solid in solids))


def caption(scene: StillLife, random: Random) -> Question:
    names = ([solid.colour if scene.tidy else _a(solid.name) for solid in tower] for tower in scene.towers)
    towers = (" on ".join(reversed(tower)) for tower in names)
    asked = "{Describe the picture|Write a caption|What is in this picture?}"
    return choose("{Name|List} the colours." if scene.tidy else asked, random), f"{', '.join(towers)}."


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
    return f"What stands farthest {side}?", _listed(
        scene, scene.towers[0 if side == "left" else -1][::-1], random
    )


def _carried(scene: StillLife, random: Random) -> Question:
    tower, level = _any(scene, random)
    text = choose("What {is|lies} {on top of|above|on} <it>?", random)
    return text.replace("<it>", _the(tower[level], random)), _listed(scene, tower[:level:-1], random)


def _carrier(scene: StillLife, random: Random) -> Question:
    tower, level = _any(scene, random)
    answer = _listed(scene, [tower[level - 1]], random) if level else "the floor."
    return f"What does {_the(tower[level], random)} rest on?", answer


def _above(scene: StillLife, solid: Solid) -> list[Solid]:
    return next(tower[: tower.index(solid) : -1] for tower in scene.towers if solid in tower)


def _down_to(scene: StillLife, random: Random) -> Question:
    [solid] = _some(scene, 1, random)
    text = choose("{Name|List} the objects {from the top |}down to <it>{.| in its tower.}", random)
    return text.replace("<it>", _the(solid, random)), _listed(scene, [*_above(scene, solid), solid], random)


def _either(scene: StillLife, random: Random) -> Question:
    """About two solids at once."""
    chosen, backwards = _some(scene, 2, random), random.random() < 0.5
    above = list(dict.fromkeys(s for one in chosen[:: -1 if backwards else 1] for s in _above(scene, one)))
    both = choose(" {and|or} ", random).join(_the(solid, random) for solid in chosen)
    opening = "Backwards, " * backwards + random.choice(("name", "list"))
    if random.random() < 0.3:
        return f"{opening} what covers {both}.".capitalize(), _listed(scene, above, random)
    others = [solid for solid in above if solid not in chosen]
    text = f"{opening} what else covers {both}, then those two."
    return text.capitalize(), _listed(scene, [*others, *chosen], random)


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
_TIDY_QUESTIONS = _QUESTIONS | {_count: 0.2, _shape: 0.2, _side: 0.5, _carried: 2, _either: 6, _rests: 0.7}


def question(scene: StillLife, random: Random) -> Question:
    weights = _TIDY_QUESTIONS if scene.tidy else _QUESTIONS
    return random.choices(list(weights), list(weights.values()))[0](scene, random)


def document(random: Random) -> str:
    """A still life in words alone, with questions that the words answer."""
    scene = draw_still_life(random)
    opening = choose("From left to right {there is|you see|I see|the picture has} ", random)
    asked = (" ".join(question(scene, random)) for _ in range(random.randint(2, 5)))
    return " ".join([opening + caption(scene, random)[1], *asked])
