"""Sentence templates."""

import re
from random import Random

_CHOICE = re.compile(r"\{([^{}]*)\}")


def choose(template: str, random: Random) -> str:
    """Replaces each `{one|another}` by one of its parts."""
    return _CHOICE.sub(lambda match: random.choice(match[1].split("|")), template)
