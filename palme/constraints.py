"""A grammar of phrases, as an automaton over tokens."""

from collections.abc import Mapping

from palme.tokenizer import Tokenizer
from palme_encoders.errors import InputError

# state -> {phrase: next state}. Text starts in "start" and ends in a state with no phrases.
Grammar = Mapping[str, Mapping[str, str]]
Node = dict[int, "Node"]  # the tokens allowed next, and where each leads


def token_automaton(grammar: Grammar, tokenizer: Tokenizer) -> Node:
    states: dict[str, Node] = {state: {} for state in grammar}
    if missing := {"start"}.union(*(phrases.values() for phrases in grammar.values())) - states.keys():
        raise InputError(f"The grammar lacks the state(s) {', '.join(sorted(missing))}.")
    for state, phrases in grammar.items():
        # Longest first, so that a phrase which begins another finds its last token taken.
        for tokens, phrase in sorted(
            ((tokenizer.encode(p), p) for p in phrases), key=lambda item: -len(item[0])
        ):
            node = states[state]
            for token in tokens[:-1]:
                node = node.setdefault(token, {})
            if not tokens or tokens[-1] in node:
                raise InputError(
                    f"In the grammar's state {state!r}, {phrase!r} is empty or begins another phrase."
                )
            node[tokens[-1]] = states[phrases[phrase]]
    return states["start"]
