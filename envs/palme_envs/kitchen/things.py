"""What there is to fetch."""

from typing import Literal, NamedTuple

Colour = tuple[float, float, float]


class Thing(NamedTuple):
    category: str
    shape: Literal["box", "can", "ball"]  # as drawn; it collides as the box around that
    size: tuple[float, float, float]  # metres. The fingers close across the second
    colour: Colour
    top: Colour | None = None  # of a lid or a label


_CAN, _BOTTLE, _BAG, _BAR = (
    (0.048, 0.048, 0.07),
    (0.042, 0.042, 0.08),
    (0.075, 0.05, 0.04),
    (0.08, 0.036, 0.03),
)
_SILVER, _WHITE = (0.8, 0.8, 0.85), (1.0, 1.0, 1.0)
THINGS = {
    "coke": Thing("drink", "can", _CAN, (0.85, 0.05, 0.05), _SILVER),
    "soda": Thing("drink", "can", _CAN, (0.05, 0.6, 0.2), _SILVER),
    "tea": Thing("drink", "can", _CAN, (0.1, 0.1, 0.1), _SILVER),
    "water": Thing("drink", "can", _BOTTLE, (0.35, 0.85, 1.0), (0.1, 0.2, 0.9)),
    "juice": Thing("drink", "can", _BOTTLE, (1.0, 0.55, 0.75), _WHITE),
    "chips": Thing("snack", "box", _BAG, (0.1, 0.2, 0.95), (1.0, 0.9, 0.1)),
    "crackers": Thing("snack", "box", _BAG, _WHITE, (0.85, 0.05, 0.05)),
    "cookie": Thing("snack", "can", (0.056, 0.056, 0.03), (0.45, 0.22, 0.05)),
    "energy bar": Thing("snack", "box", _BAR, (0.95, 0.1, 0.8)),
    "rice bar": Thing("snack", "box", _BAR, _WHITE, (0.05, 0.6, 0.2)),
    "apple": Thing("fruit", "ball", (0.056,) * 3, (0.9, 0.1, 0.1)),
    "orange": Thing("fruit", "ball", (0.056,) * 3, (1.0, 0.5, 0.0)),
    "lime": Thing("fruit", "ball", (0.048,) * 3, (0.45, 0.95, 0.1)),
    "plum": Thing("fruit", "ball", (0.048,) * 3, (0.5, 0.1, 0.75)),
    "banana": Thing("fruit", "box", (0.085, 0.032, 0.032), (1.0, 0.95, 0.1)),
    "sponge": Thing("cleaning", "box", (0.07, 0.05, 0.032), (0.0, 0.8, 0.7)),
}
# What a goal may ask for, and the things that will do.
WANTS = {name: (name,) for name in THINGS} | {
    category: tuple(name for name, thing in THINGS.items() if thing.category == category)
    for category in ("drink", "snack", "fruit")
}
