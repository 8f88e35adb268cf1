"""A base model's own text and answers. On them, the adapted model learns to predict as the base does."""

import functools
import itertools
import json
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import ClassVar, Literal

from pydantic import NonNegativeInt, PositiveInt

from palme import InputError, Model, Tile
from palme.checkpoints import assemble
from palme.features import towers
from palme.mixtures import Example, shuffled
from palme.objectives import text_row
from palme.sentences import Row
from palme_envs.corpus.collages import collage
from palme_envs.templates import choose
from palme_experiments.data.index import made_once
from palme_experiments.training.sources import Source, SourceConfig
from palme_policies.prompts import Exchange, Form

_AT_ONCE, _TEMPERATURE, _TEXT_TOKENS, _ANSWER_TOKENS, _HELD_OUT = 32, 0.9, 128, 40, 16
# Model-written. They only set the base going, in many directions.
_OPENINGS = (
    '"{I|You|What|Why|Come|Wait|Please|Where|We|No,}',
    "{She|He|They|I|We|My sister|The old man|The girl} {looked|turned|knew|had|walked|took|never|said to}",
    "{When|After|Before|Although|By the time|As soon as} {she|he|the|they|I|his|her}",
    "Chapter {1|2|5|12}\n\n{It was|The|That night|By morning}",
    "{How to|To|The best way to|You can|Step 1:|If you want to}",
    "{The|A|In|Most|Scientists|According to|One|Many|Question:}",
)
_PROMPTS = (
    "{Describe|Caption} {this|the} {image|picture|photograph}{| briefly| in one sentence| in a few words}.",
    "{Write|Give} a {short|one-line} caption{| for this photograph}.",
    "{Describe|Name} the {people|man|woman|child|animal|food|room|street|vehicle|sport|landscape} "
    "{here|shown}.",
    "What {is happening|is the person doing|is on the table|place is this|could this be|animal is this}?",
)


class OwnSourceConfig(SourceConfig):
    type: Literal["own-answers"]
    texts: PositiveInt = 384
    answers: PositiveInt = 288
    pictures: NonNegativeInt = 320  # where the base has a tower, every other row has one of these
    judged_by: ClassVar = "tokens"
    distilled: ClassVar = True

    def build(self, folder: Path, model: Model) -> OwnSource:
        if not (model.config.base and model.config.lora):
            raise InputError("`own-answers` needs a published base, and `lora`.")
        answers = self.answers if self.pictures and towers(model.network) else 0

        def make(path: Path) -> None:
            path.write_text(json.dumps(_sampled(model, self.texts + _HELD_OUT, answers)))

        path = made_once(folder / "data", (), (self.type, self.texts, answers, model.config.bases), make)
        texts, exchanges = json.loads(path.read_text())
        return OwnSource(self, model, texts, [Exchange(*pair) for pair in exchanges])


def _sampled(model: Model, texts: int, answers: int) -> tuple[list[str], list[tuple[str, str]]]:
    base = assemble(model.config.model_copy(update={"lora": {}}), None, model.network.decoder.compute_dtype)
    random = Random(0)

    def continued(sentences: list, tokens: int) -> list[str]:
        return [
            reply.text
            for first in range(0, len(sentences), _AT_ONCE)
            for reply in base.generate_batch(sentences[first:][:_AT_ONCE], tokens, _TEMPERATURE, first)
        ]

    openings = [choose(random.choice(_OPENINGS), random) for _ in range(texts)]
    prompts = [choose(random.choice(_PROMPTS), random) for _ in range(answers)]
    asked = [
        Form.of(base).prompt([_picture(n)] * (n % 6 == 0), Exchange(prompt))
        for n, prompt in enumerate(prompts)
    ]
    endings, replies = (
        continued([[opening] for opening in openings], _TEXT_TOKENS),
        continued(asked, _ANSWER_TOKENS),
    )
    return (
        [opening + ending for opening, ending in zip(openings, endings, strict=True)],
        [(prompt, reply.strip()) for prompt, reply in zip(prompts, replies, strict=True)],
    )


@functools.lru_cache(maxsize=1024)
def _picture(number: int) -> Tile:
    return Tile(collage(number))


@dataclass(frozen=True)
class OwnSource(Source):
    config: OwnSourceConfig
    model: Model
    texts: list[str]
    exchanges: list[Exchange]
    held_out: bool = False

    def example(self, index: int, seed: int) -> Example | Row:
        random = Random(f"own {seed} {index}")
        index, with_picture = divmod(index, 2) if self.exchanges else (index, 0)
        if with_picture:  # any answer suits any picture, because the base's prediction is what is learnt
            picture = _picture(shuffled(index, self.config.pictures, seed))
            exchanges = (random.choice(self.exchanges) for _ in itertools.count())
            return Form.of(self.model).example([picture], exchanges)
        texts = self.texts[-_HELD_OUT:] if self.held_out else self.texts[:-_HELD_OUT]
        tokenizer, length = self.model.tokenizer, self.config.shape.length
        tokens = tokenizer.encode(texts[shuffled(index, len(texts), seed)], True)
        while len(tokens) < length:
            tokens += tokenizer.encode(f"\n{random.choice(texts)}")
        return text_row(tokens, "causal", length, tokenizer, random)

    def validation_sets(self) -> dict[str, OwnSource]:
        return {"text": replace(self, exchanges=[], held_out=True)}
