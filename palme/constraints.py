"""A grammar of phrases, as an automaton over tokens."""

from collections.abc import Callable, Mapping

import numpy as np

from palme_encoders.errors import InputError

# state -> {phrase: next state}. Text starts in "start" and ends in a state with no phrases.
Grammar = Mapping[str, Mapping[str, str]]
Node = dict[int, "Node"]  # the tokens allowed next, in the order of their phrases, and where each leads


def token_automaton(grammar: Grammar, encode: Callable[[str], list[int]]) -> tuple[Node, np.ndarray]:
    """The start, and every token of the grammar in order."""
    states: dict[str, Node] = {state: {} for state in grammar}
    if missing := {"start"}.union(*(phrases.values() for phrases in grammar.values())) - states.keys():
        raise InputError(f"The grammar lacks the state(s) {', '.join(sorted(missing))}.")
    used = set[int]()
    for state, phrases in grammar.items():
        encoded = {phrase: tuple(encode(phrase)) for phrase in phrases}
        beginnings = {tokens[:end] for tokens in encoded.values() for end in range(len(tokens))}
        for phrase, tokens in encoded.items():
            if not tokens or tokens in beginnings:
                raise InputError(
                    f"In the grammar's state {state!r}, {phrase!r} is empty or begins another phrase."
                )
        for phrase, tokens in encoded.items():
            node = states[state]
            for token in tokens[:-1]:
                node = node.setdefault(token, {})
            node[tokens[-1]] = states[phrases[phrase]]
            used.update(tokens)
    return states["start"], np.array(sorted(used) or [0], np.int32)
