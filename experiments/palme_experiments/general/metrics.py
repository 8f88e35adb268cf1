"""CIDEr and VQA's accuracy."""

import re
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.cider.cider import Cider

# As the Penn Treebank splits: a hyphen or a slash joins, a clitic stands alone, and punctuation goes.
_WORD = re.compile(r"n't\b|'(?:s|m|d|ll|re|ve)\b|\w+?(?=n't\b)|\d+(?:[.,:]\d+)+|\w+(?:[-/]\w+)*|[&$%#]")

_MARKS = r""";/[]"{}()=+\_-><@`,?!"""
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_REPLACED = {"none": "0", "a": "", "an": "", "the": ""} | {
    word: str(n) for n, word in enumerate(_NUMBER_WORDS)
}
# Contractions count the same without their apostrophes, unless that makes another word.
_CONTRACTION = re.compile(
    r"(?!(?:we|he|she|i)'ll$|(?:we|she|i)'d$|we're$|i'm$)\w+(?:n't|'ve|'d|'ll|'re)+"
    r"|(?:he|how|that|there|what|when|where|who|why)'s|o'clock|ma'am"
)


def cider(captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """Each caption's CIDEr-D. How rare a phrase is comes from all of these references."""

    def split(texts: Sequence[str]) -> list[str]:
        return [" ".join(_WORD.findall(text.lower())) for text in texts]

    truths, answers = dict(enumerate(map(split, references))), {i: split([c]) for i, c in enumerate(captions)}
    return Cider().compute_score(truths, answers)[1]


def normalised_answer(answer: str) -> str:
    """VQA's rules for case, punctuation, articles, numbers and contractions."""
    text = answer = " ".join(answer.split())
    for mark in _MARKS:
        vanishes = f"{mark} " in answer or f" {mark}" in answer or re.search(r"\d,\d", answer)
        text = text.replace(mark, "" if vanishes else " ")
    words = (_REPLACED.get(word, word) for word in re.sub(r"\.(?!\d)", "", text).lower().split())
    return " ".join(word.replace("'", "") if _CONTRACTION.fullmatch(word) else word for word in words if word)


def vqa_accuracy(answer: str, references: Sequence[str]) -> float:
    """min(agreeing people / 3, 1), averaged over leaving each person out."""
    agree = np.array([normalised_answer(reference) for reference in references]) == normalised_answer(answer)
    return float(np.minimum((agree.sum() - agree) / 3, 1).mean())
