"""A PaLM-E that is ready to use: weights, tokenizer and configuration."""

import functools
import weakref
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Array

from palme import storage
from palme.constraints import Grammar
from palme.decoding import Generation
from palme.inference import Inference, Remembered, Score
from palme.network import ModelConfig, Network
from palme.published.weights import base_weights
from palme.sentences import Row, Sentence, read_sentence
from palme.tokenizer import AnyTokenizer, Tokenizer
from palme_encoders.encoder import EncoderConfig
from palme_encoders.errors import InputError
from palme_encoders.parts import add_lora


@dataclass(eq=False, repr=False)
class Model:
    config: ModelConfig
    tokenizer: AnyTokenizer
    network: Network
    # The arrays that were read from a base. One that is still in its place has not changed.
    from_base: MutableMapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.from_base = weakref.WeakValueDictionary(self.from_base)
        if self.tokenizer.size > self.config.decoder.vocabulary:
            raise InputError(
                f"The tokenizer has {self.tokenizer.size} pieces, "
                f"but the decoder's vocabulary is {self.config.decoder.vocabulary}."
            )

    @classmethod
    def create(cls, config: ModelConfig, tokenizer: AnyTokenizer, seed: int = 0) -> Model:
        """A model that is untrained, but for the parts that have a published base."""
        return cls._from(config, tokenizer, seed, {}, "float32")

    def with_encoders(self, encoders: Mapping[str, EncoderConfig], seed: int = 0) -> Model:
        """A copy with further encoders. They are untrained, but for a tower's trunk."""
        if taken := encoders.keys() & self.config.encoders.keys():
            raise InputError(f"The model already has the encoder(s) {', '.join(sorted(taken))}.")
        config = self.config.model_copy(update={"encoders": {**self.config.encoders, **encoders}})
        kept = {name: variable.get_value() for name, variable in self.variables().items()}
        model = self._from(config, self.tokenizer, seed, kept, self.network.decoder.compute_dtype)
        model.from_base.update(self.from_base)
        return model

    def with_lora(self, ranks: Mapping[str, int], seed: int = 0) -> Model:
        """A copy in which each named part has adapters of that rank. Only they learn there."""
        new = {part: rank for part, rank in ranks.items() if self.config.lora.get(part) != rank}
        config = ModelConfig.read(dict(self.config) | {"lora": self.config.lora | new}, "with_lora")
        network, rngs = nnx.clone(self.network), nnx.Rngs(seed)
        for part, rank in new.items():
            add_lora(network, part, rank, rngs)
        return Model(config, self.tokenizer, network, self.from_base)

    @classmethod
    def _from(
        cls, config: ModelConfig, tokenizer: AnyTokenizer, seed: int, kept: Mapping[str, Array], dtype: str
    ) -> "Model":
        network = Network(config, nnx.Rngs(seed), dtype)
        variables = storage.variables(network)
        published = base_weights(config, {name: v.shape for name, v in variables.items()}, dtype, kept)
        for name, value in {**published, **kept}.items():
            variables[name].set_value(value)
        return cls(config, tokenizer, network, published)

    def variables(self) -> dict[str, nnx.Variable]:
        """Every weight and statistic, by a name such as `decoder.blocks.0.input.kernel`."""
        return storage.variables(self.network)

    def own_variables(self) -> dict[str, nnx.Variable]:
        """Those that are not a base's."""
        return {
            name: v for name, v in self.variables().items() if v.get_value() is not self.from_base.get(name)
        }

    @property
    def own_tokenizer(self) -> Tokenizer | None:
        return self.tokenizer if isinstance(self.tokenizer, Tokenizer) else None

    def hash(self) -> str:
        """Identifies the weights and the tokenizer."""
        revisions = "".join(base.revision for base in self.config.bases)
        return storage.weights_hash(self.own_tokenizer, self.own_variables(), revisions)

    def tokenizer_hash(self) -> str:
        return storage.weights_hash(self.own_tokenizer, {}, repr(self.config.base))

    def read(self, sentence: Sentence) -> Row:
        return read_sentence(sentence, self.tokenizer, self.network.encoders)

    def chat(self, *turns: Sentence) -> list[Any]:
        """The sentence that asks for the next answer, in a published model's chat template.

        The turns are the user's and the model's alternately.
        """
        if isinstance(self.tokenizer, Tokenizer):
            raise InputError("Only a published model has a chat template.")
        return self.tokenizer.chat([[turn] if isinstance(turn, str) else turn for turn in turns])

    def remember(self, sentence: Sentence) -> Remembered:
        """Runs a prompt's fixed beginning once. The result stands first in later sentences, in its place."""
        return self._inference.remember(self.read(sentence))

    def logits(self, sentence: Sentence) -> np.ndarray:
        """[tokens, vocabulary]: row i scores the token after the first i + 1."""
        return self.logits_batch([sentence])[0]

    def logits_batch(self, sentences: Sequence[Sentence]) -> list[np.ndarray]:
        return self._inference.logits(*self._read_all(sentences))

    def score(self, sentence: Sentence, continuations: Sequence[str], rows: int = 1) -> np.ndarray:
        """The log-probability that each text follows the sentence. `rows` is as in `generate_batch`."""
        scores = self.score_batch([(sentence, text) for text in continuations], rows)
        return np.array([score.log_probability for score in scores])

    def score_batch(self, pairs: Sequence[tuple[Sentence, str]], rows: int = 1) -> list[Score]:
        """The same for pairs of a sentence and its own continuation."""
        texts = [self.tokenizer.encode(text) for _, text in pairs]
        return self._inference.score(*self._read_all([sentence for sentence, _ in pairs]), texts, rows)

    def generate(
        self,
        sentence: Sentence,
        max_tokens: int = 64,
        temperature: float = 0.0,
        seed: int = 0,
        grammar: Grammar | None = None,
    ) -> Generation:
        """Continues the sentence: greedily at temperature 0, and only as `grammar` allows if one is given."""
        return self.generate_batch([sentence], max_tokens, temperature, seed, grammar)[0]

    def generate_batch(
        self,
        sentences: Sequence[Sentence],
        max_tokens: int = 64,
        temperature: float = 0.0,
        seed: int = 0,
        grammar: Grammar | None = None,
        rows: int = 1,
    ) -> list[Generation]:
        """Like `generate`. A batch is padded to at least `rows`, so that calls can share one shape."""
        if max_tokens < 1 or seed < 0 or not 0 <= temperature < np.inf:
            raise InputError(
                "max_tokens must be positive, and temperature and seed not negative; "
                f"got {max_tokens}, {temperature} and {seed}."
            )
        if not sentences:
            return []
        return self._inference.generate(
            *self._read_all(sentences), max_tokens, temperature, seed, grammar, rows
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy must not share the compiled passes, which read this model's weights."""
        return {**{f.name: getattr(self, f.name) for f in fields(self)}, "from_base": dict(self.from_base)}

    @functools.cached_property
    def _inference(self) -> Inference:
        return Inference(self.network, self.tokenizer)

    def _read_all(self, sentences: Sequence[Sentence]) -> tuple[Remembered | None, list[Row]]:
        starts = {s[0] if len(s) and isinstance(s[0], Remembered) else None for s in sentences}
        if len(starts) > 1:
            raise InputError(
                "Either every sentence of a batch starts with one remembered prompt, or none does."
            )
        start, encoders = next(iter(starts), None), self.network.encoders
        return start, [
            read_sentence(s[bool(start) :], self.tokenizer, encoders, not start) for s in sentences
        ]
