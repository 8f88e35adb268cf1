"""Answers in the manner of Med-PaLM: solved examples, reasoning first, and a vote over samples."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from palme import Generation, InputError, Model
from palme_policies.interfaces import canonical
from palme_policies.prompts import ANSWER, CONCLUSION

_THINK = " Let's think step by step."
_SAMPLES_AT_ONCE, _MOST_SAMPLES, _CONCLUSION_TOKENS = 16, 1024, 24


class Answer(NamedTuple):
    text: str
    stop_reason: str
    confidence: float  # the share of samples that agree with it
    votes: dict[str, int]
    reasoning: str | None = None


def answer(
    model: Model,
    sentence: Sequence[Any],
    max_tokens: int = 128,
    temperature: float = 0.0,
    seed: int = 0,
    samples: int = 1,
    reason: bool = False,
    shown_how: bool = False,
) -> Answer:
    """The commonest of `samples` replies. `shown_how` says that the sentence has examples with reasoning."""
    if not 1 <= samples <= _MOST_SAMPLES or (samples > 1 and not temperature):
        raise InputError(f"A vote takes 1 to {_MOST_SAMPLES} samples, and a temperature above 0 for several.")
    sentence = [*sentence, _THINK] if reason and not shown_how else list(sentence)
    replies: list[tuple[Generation, str | None]] = []
    for first in range(0, samples, _SAMPLES_AT_ONCE):
        count = min(_SAMPLES_AT_ONCE, samples - first)
        drawn = model.generate_batch([sentence] * count, max_tokens, temperature, seed + (first << 32))
        if not reason:
            replies += [(reply, None) for reply in drawn]
            continue
        thoughts = [reply.text.partition(CONCLUSION.strip())[0].rstrip() for reply in drawn]
        prompts = [[*sentence, thought + CONCLUSION] for thought in thoughts]
        replies += zip(
            model.generate_batch(prompts, _CONCLUSION_TOKENS), map(str.strip, thoughts), strict=True
        )
    texts = [reply.text.removeprefix(ANSWER).strip() for reply, _ in replies]
    texts = [text.lstrip(": \n").partition("\n")[0] for text in texts] if reason else texts
    ballots = list(map(canonical, texts))
    votes = Counter(ballots).most_common()
    winner = ballots.index(votes[0][0])
    reply, reasoning = replies[winner]
    return Answer(texts[winner], reply.stop_reason, votes[0][1] / samples, dict(votes), reasoning)
