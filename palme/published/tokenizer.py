"""A published tokenizer, and its chat template."""

import datetime
import functools
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox
import tokenizers

from palme.published.configs import PAIR
from palme.published.files import CONFIG, Files
from palme.tokenizer import utf8
from palme_encoders.encoder import Special
from palme_encoders.errors import InputError

_IMAGE = "<image>"


class PublishedTokenizer:
    def __init__(self, files: Files) -> None:
        path = files.path("tokenizer.json")
        try:
            self._pieces = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the only kind that tokenizers raises
            raise InputError(f"{path} is damaged: {error}") from None
        self._pieces.encode_special_tokens = True  # their spellings are then text like any other
        self._pieces.no_truncation()
        self._pieces.no_padding()
        self._files, self.size = files, self._pieces.get_vocab_size()
        added = self._pieces.get_added_tokens_decoder()
        self._specials = {token.content: number for number, token in added.items() if token.special}
        self._settings = files.json("tokenizer_config.json", required=False)
        self._named = {
            name: token["content"] if isinstance(token, dict) else token
            for name in ("bos_token", "eos_token")
            if (token := self._settings.get(name))
        }
        ends = (files.json(CONFIG) | files.json("generation_config.json", False)).get("eos_token_id")
        own = [self._specials[n] for n in [self._named.get("eos_token")] if n in self._specials]
        self.ends = tuple(own + (ends if isinstance(ends, list) else [] if ends is None else [ends]))
        if not self.ends:
            raise InputError(f"{files.name} names no eos_token, so nothing would end an answer.")
        self.end = self.ends[0]
        # Tokenizers that come from SentencePiece put a space before a text, but not after a line break.
        self._lead = "\n" * self._pieces.encode("a", add_special_tokens=False).tokens[0].startswith("\u2581")
        self._lead_tokens = len(self._pieces.encode(self._lead, add_special_tokens=False))

    def reserved(self, name: str) -> int:
        if name not in self._specials:
            raise InputError(f"{name!r} is not a special token of {self._files.name}.")
        return self._specials[name]

    def specials(self) -> dict[int, str]:
        return {number: name for name, number in self._specials.items()}

    def encode(self, text: str, opens: bool = False) -> list[int]:
        """A text that `opens` a sentence gets the tokenizer's start token, if it has one."""
        utf8(text)
        if opens:
            return self._pieces.encode(text).ids
        return self._pieces.encode(self._lead + text, add_special_tokens=False).ids[self._lead_tokens :]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._pieces.decode([int(token) for token in tokens])

    @property
    def chats(self) -> bool:
        return self._template is not None

    def chat(self, turns: Sequence[Sequence[Any]]) -> list[Any]:
        """The template never sees the turns' parts, only their numbers, so no text can act as markup."""
        if self._template is None:
            raise InputError(f"{self._files.name} has no chat template.")
        parts: list[Any] = []
        observations, messages = [], []
        for index, turn in enumerate(turns):
            items = []
            for part in turn:
                if self._takes_images and not isinstance(part, str):
                    items.append({"type": "image"})
                    observations.append(part)
                else:
                    items.append({"type": "text", "text": f"\0{len(parts)}\0"})
                    parts.append(part)
            content = items if self._takes_images else "".join(item["text"] for item in items)
            messages.append({"role": ("user", "assistant")[index % 2], "content": content})
        try:
            text = self._template.render(messages=messages, add_generation_prompt=True, **self._named)
        except jinja2.TemplateError as error:
            raise InputError(f"The chat template of {self._files.name} fails: {error}") from None
        sentence = []
        for index, piece in enumerate(self._markup.split(text)):
            if index % 2 == 0:
                sentence += [piece] if piece else []
            elif piece.startswith("\0"):
                sentence.append(parts[int(piece[1:-1])])
            else:
                sentence.append(observations.pop(0) if piece == _IMAGE and observations else Special(piece))
        return sentence

    @functools.cached_property
    def _takes_images(self) -> bool:
        return self._files.json(CONFIG)["model_type"] == PAIR

    @functools.cached_property
    def _markup(self) -> re.Pattern[str]:
        spellings = map(re.escape, sorted(self._specials, key=len, reverse=True))
        return re.compile("(" + "|".join([r"\x00\d+\x00", *spellings]) + ")")

    @functools.cached_property
    def _template(self) -> jinja2.Template | None:
        source = self._settings.get("chat_template")
        if not source and (path := self._files.optional("chat_template.jinja")):
            source = path.read_text("utf-8")
        source = source or self._files.json("chat_template.json", required=False).get("chat_template")
        if isinstance(source, list):
            source = next((named["template"] for named in source if named["name"] == "default"), None)
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals |= {"raise_exception": _refuse, "strftime_now": datetime.datetime.now().strftime}
        try:
            return environment.from_string(source) if source else None
        except jinja2.TemplateError as error:
            raise InputError(f"The chat template of {self._files.name} is not supported: {error}") from None


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
