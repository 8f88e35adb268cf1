"""A lossless SentencePiece tokenizer."""

import io
from collections.abc import Iterable, Sequence

import sentencepiece

from palme_encoders.errors import InputError
lazy from palme.published.tokenizer import PublishedTokenizer

type AnyTokenizer = Tokenizer | PublishedTokenizer
END = "[eod]"
SENTINELS = tuple(f"<extra_{j}>" for j in range(32))
# Reserved for entity referrals and span corruption. No text encodes to any of these.
RESERVED = (END, *(f"<obj_{j}>" for j in range(1, 17)), *SENTINELS)
_SPACE_MARK = "\u2581"


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        near = text[max(0, error.start - 30) : error.start + 30]
        raise InputError(f"The text {near!r} is not valid Unicode.") from None


class Tokenizer:
    chats = False

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._pieces = sentencepiece.SentencePieceProcessor()
        self._pieces.load_from_serialized_proto(serialized)
        self.size: int = self._pieces.vocab_size()
        self.end = self.reserved(END)
        self.ends = (self.end,)
        self._space_mark = [self._pieces.piece_to_id(f"<0x{byte:02X}>") for byte in _SPACE_MARK.encode()]

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Tokenizer, (self.serialized,)

    @classmethod
    def train(cls, texts: Iterable[str], size: int, phrases: Sequence[str] = ()) -> Tokenizer:
        """At most `size` pieces; fewer where the texts hold fewer. Each of `phrases` becomes one piece."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=model,
                vocab_size=size,
                hard_vocab_limit=False,
                model_type="unigram",
                normalization_rule_name="identity",
                add_dummy_prefix=False,
                remove_extra_whitespaces=False,
                byte_fallback=True,
                split_digits=True,
                character_coverage=1.0,
                control_symbols=list(RESERVED),
                user_defined_symbols=[phrase.replace(" ", _SPACE_MARK) for phrase in phrases],
                bos_id=-1,
                eos_id=-1,
                num_threads=1,
                minloglevel=2,
            )
        except RuntimeError as error:
            cause = str(error).rpartition("] ")[2].split(" Increase")[0]
            raise InputError(f"Cannot train a tokenizer with a vocabulary of {size}: {cause}") from None
        return cls(model.getvalue())

    def reserved(self, name: str) -> int:
        if name not in RESERVED:
            raise InputError(f"{name!r} is not a reserved token.")
        return self._pieces.piece_to_id(name)

    def specials(self) -> dict[int, str]:
        return {self.reserved(name): name for name in RESERVED}

    def encode(self, text: str, opens: bool = False) -> list[int]:
        """It has no start token, so a text that `opens` a sentence is like any other."""
        first, *others = utf8(text).split(_SPACE_MARK.encode())
        tokens = self._pieces.encode(first)
        for other in others:  # SentencePiece would read its own space mark back as a space
            tokens += self._space_mark + self._pieces.encode(other)
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return self._pieces.decode([int(token) for token in tokens])
