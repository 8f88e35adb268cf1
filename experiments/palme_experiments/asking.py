"""`palme ask`: a question and image files as a sentence."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import palme
from palme.sentences import PLACEHOLDER
from palme_experiments.data.tables import read_table
from palme_policies.interfaces import canonical
from palme_policies.prompts import CONCLUSION, Exchange, Form
from palme_policies.senses import Senses

_MOST_SHOTS = 64


def sentence_for(
    model: palme.Model, text: str, images: Sequence[Path], one_tile: bool, shots: Path | None
) -> tuple[list[Any], bool]:
    """The sentence, and whether its solved examples show their reasoning."""

    def seen(pictures: Sequence[Any]) -> list[Any]:
        return list(map(Senses(model).picture, pictures) if one_tile else pictures)

    def worded(question: str) -> str:
        return question if model.config.base else canonical(question)

    if images and PLACEHOLDER in text:
        if shots:
            raise palme.InputError(f"--shots needs a plain question, without {PLACEHOLDER}.")
        placed = [part for part in palme.interleave(text, seen(images)) if part != ""]
        return model.chat(placed) if model.tokenizer.chats else placed, False
    records = list(itertools.islice(read_table(shots), _MOST_SHOTS + 1)) if shots else []
    if shots and not 1 <= len(records) <= _MOST_SHOTS:
        raise palme.InputError(f"{shots} must hold 1 to {_MOST_SHOTS} solved examples.")
    solved = [
        (seen([still.read() for still in record.images]), Exchange(worded(asked.question), asked.answer))
        for record in records
        for asked in record.asked
    ]
    sentence = Form.of(model).prompt(seen(images), Exchange(worded(text)), solved)
    return sentence, any(CONCLUSION in exchange.answer for _, exchange in solved)
