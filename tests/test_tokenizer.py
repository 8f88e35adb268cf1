import re
from random import Random

import pytest

from palme import InputError
from palme.tokenizer import RESERVED
from palme_envs.tamp.wordings import word_list


def test_any_text_comes_back_unchanged(tokenizer):
    random = Random(0)
    parts = [
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        "\0",
        "▁",
        "é",
        "ﬁ",
        "中",
        "🤖",
        "red",
        " the",
        " Q:",
        "<unk>",
        "<0x41>",
        "7",
    ]
    for _ in range(500):
        text = "".join(random.choices(parts, k=random.randint(0, 12))) + chr(random.randrange(0xD7FF))
        assert tokenizer.decode(tokenizer.encode(text)) == text


def test_digits_are_single(tokenizer):
    assert [tokenizer.decode([token]) for token in tokenizer.encode("20277")] == list("20277")


def test_no_text_becomes_a_special_token(tokenizer):
    special = {tokenizer.reserved(name) for name in RESERVED}
    assert len(special) == len(RESERVED)
    assert not special & set(tokenizer.encode(" ".join(RESERVED) + "<img>"))


def test_broken_unicode_is_refused(tokenizer):
    with pytest.raises(InputError, match="not valid Unicode"):
        tokenizer.encode("red \udce9")


def test_other_robots_words_are_whole_pieces(small):
    text = "push pentagon slightly towards clump; separate moon; open drawer sponge spilled terminate"
    assert [word for word in re.findall(r"\w+", text) if len(small.tokenizer.encode(f" {word}")) > 1] == []


def test_held_out_verbs_are_not_in_the_vocabulary(small):
    assert all(len(small.tokenizer.encode(f" {verb}")) > 1 for verb in word_list("verbs", "test"))
