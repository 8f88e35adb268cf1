"""Worded requests with their right replies, the impossible ones included."""

from random import Random
from typing import NamedTuple

from palme_envs.grammar import NO_SKILL, NO_SUCH_OBJECT, Plan
from palme_envs.tamp import grammar, wordings
from palme_envs.tamp.logic import TABLE, Goal, Layout
from palme_envs.tamp.scene import COLOURS

_ONSETS = (
    "b bl br c ch cl cr d dr f fl fr g gl gr h j k l m n p pl pr qu r s sc sh sl sm sn sp st sw t th tr v w z"
)
_NUCLEI = "a e i o u a e i o u ea oo ai ou ar er or ur"
_CODAS = "b ck d ff g ll m n nch nd ng p r sh ss t te se ve ze le ize ate ify"


class Request(NamedTuple):
    template: str
    phrases: dict[str, str]
    reply: Plan
    moves_given: int = 0  # the reply's first moves are shown, and only the rest is learnt

    def text(self, random: Random) -> str:
        return wordings.fill(self.template, self.phrases, random)


def made_up_word(random: Random) -> str:
    syllables = (
        random.choice(_ONSETS.split()) + random.choice(_NUCLEI.split()) for _ in range(random.randint(1, 2))
    )
    return "".join(syllables) + random.choice(_CODAS.split())


def _foreign_word(kind: str, random: Random, split: str) -> str:
    """Training adds made-up words, so that the rule learnt is "not one I know" and not a list."""
    if split not in wordings.HELD_OUT and random.random() < 0.4:
        return made_up_word(random)
    return random.choice(wordings.word_list(kind, split))


def _any_goal(layout: Layout, random: Random) -> Goal:
    cube, other = random.sample(layout.names, 2)
    return Goal(cube, random.choices((None, other, TABLE), (9, 10, 1))[0])


def _worded(goal: Goal, split: str) -> Goal:
    """Only grasping and stacking have held-out wordings."""
    return Goal(goal.cube) if split in wordings.HELD_OUT and goal.onto == TABLE else goal


def absent_object(layout: Layout, random: Random, split: str = "train", by_colour: float = 0.7) -> Request:
    """A possible goal, but for one object that is not there: a cube of another colour, or no cube at all."""
    goal = _worded(_any_goal(layout, random), split)
    role = "base" if goal.onto in COLOURS and random.random() < 0.5 else "cube"
    if random.random() < by_colour:
        colour = random.choice([colour for colour in COLOURS if colour not in layout.names])
        phrase, reason = wordings.noun_phrase(colour, random, split), grammar.absent(colour)
    else:
        thing, colour = _foreign_word("things", random, split), _foreign_word("colours", random, split)
        choices = (
            f"the {thing}",
            f"the {random.choice(layout.names)} {thing}",
            wordings.noun_phrase(colour, random),
        )
        phrase, reason = random.choice(choices), NO_SUCH_OBJECT
    phrases = wordings.noun_phrases(goal, random, split) | {role: phrase}
    return Request(
        wordings.draw_template(wordings.kind_of(goal), random, split), phrases, Plan(refusal=reason)
    )


def unknown_skill(layout: Layout, random: Random, split: str = "train") -> Request:
    """Cubes that are there, and something that the robot cannot do with them."""
    cube, base, third = random.sample(layout.names, 3)
    phrases = wordings.noun_phrases(Goal(cube, base), random)
    verb = _foreign_word("verbs", random, split)
    if split not in wordings.HELD_OUT and random.random() < 0.4:
        template = wordings.draw_template("unskilled", random)
        phrases |= {
            "verb": verb,
            "thing": _foreign_word("things", random, split),
            "third": wordings.noun_phrase(third, random),
            "colour": random.choice(list(COLOURS)),
        }
    else:
        kind = random.choice(("grasp", "stack"))
        structures = (
            "train" if split == "paper" or (split in wordings.HELD_OUT and random.random() < 0.5) else split
        )
        template = wordings.with_refused_verb(kind, verb, random, structures)
    return Request(template, phrases, Plan(refusal=NO_SKILL))
