"""Input past a stated limit is refused by name, before it fills the memory."""

import struct
import tracemalloc
import zlib
from pathlib import Path

import pytest

import palme
from palme_encoders.images import read_image
from palme_experiments.data.tables import read_table
from palme_experiments.training.recipe import read_recipe

LARGE = 32 << 20


def png_that_claims(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"") + chunk(b"IEND", b"")


def refused_in_little_memory(call, cause):
    tracemalloc.start()
    try:
        with pytest.raises(palme.InputError, match=cause) as refusal:
            call()
        assert tracemalloc.get_traced_memory()[1] < LARGE // 4 and len(str(refusal.value)) < 500
    finally:
        tracemalloc.stop()


def table(path):
    return list(read_table(path))


def recipe(path):
    return read_recipe(str(path))


@pytest.mark.parametrize(
    ("name", "content", "read", "cause"),
    [
        ("wide.png", lambda: png_that_claims(9000), read_image, "limit is 80,000,000"),
        ("bomb.png", lambda: png_that_claims(100_000), read_image, "bomb.png.*limit"),
        ("long.jsonl", lambda: b'{"question": "' + b"a" * LARGE, table, "line 1, is longer"),
        ("deep.jsonl", lambda: b"[" * 100_000, table, "line 1 is not JSON"),
        ("open.csv", lambda: b'question,answer\n"' + b"a\n" * (LARGE // 2), table, "line 2, is not CSV"),
        ("long.toml", lambda: b"#" * LARGE, recipe, "longer than a recipe"),
        ("deep.toml", lambda: b"a = " + b"[" * 100_000, recipe, "not TOML"),
    ],
)
def test_a_file_past_its_limit(tmp_path, name, content, read, cause):
    (path := Path(tmp_path, name)).write_bytes(content())
    refused_in_little_memory(lambda: read(path), cause)


def test_a_prompt_past_its_limit(toy):
    text = "word " * (LARGE // 5)
    refused_in_little_memory(lambda: toy.generate([text]), "the limit is 1,048,576")
