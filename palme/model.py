"""A PaLM-E that is ready to use: weights, tokenizer and configuration."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from flax import nnx
from scipy.special import log_softmax

from palme import storage
from palme.constraints import Grammar, Node, token_automaton
from palme.decoding import Generation, Passes, decode
from palme.network import ModelConfig, Network
from palme.sentences import Batch, Row, Sentence, bucket, collate, read_sentence
from palme.tokenizer import Tokenizer
from palme_encoders.encoder import EncoderConfig
from palme_encoders.errors import InputError

_SHORTEST_BUCKET = 64


@dataclass(eq=False, repr=False)
class Model:
    config: ModelConfig
    tokenizer: Tokenizer
    network: Network
    _automata: dict[str, Node] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.tokenizer.size > self.config.decoder.vocabulary:
            raise InputError(
                f"The tokenizer has {self.tokenizer.size} pieces, "
                f"but the decoder's vocabulary is {self.config.decoder.vocabulary}."
            )

    @classmethod
    def create(cls, config: ModelConfig, tokenizer: Tokenizer, seed: int = 0) -> "Model":
        """An untrained model."""
        return cls(config, tokenizer, Network(config, nnx.Rngs(seed)))

    def with_encoders(self, encoders: Mapping[str, EncoderConfig], seed: int = 0) -> "Model":
        """A copy with further encoders, which are untrained."""
        if taken := encoders.keys() & self.config.encoders.keys():
            raise InputError(f"The model already has the encoder(s) {', '.join(sorted(taken))}.")
        config = ModelConfig(decoder=self.config.decoder, encoders={**self.config.encoders, **encoders})
        model = Model.create(config, self.tokenizer, seed)
        nnx.update(model.network, nnx.state(self.network))
        return model

    def variables(self) -> dict[str, nnx.Variable]:
        """Every weight and statistic, by a name such as `decoder.blocks.0.input.kernel`."""
        return storage.variables(self.network)

    def hash(self) -> str:
        """Identifies the weights and the tokenizer."""
        return storage.weights_hash(self.tokenizer, self.variables())

    def read(self, sentence: Sentence) -> Row:
        return read_sentence(sentence, self.tokenizer, self.network.encoders)

    def logits(self, sentence: Sentence) -> np.ndarray:
        """[tokens, vocabulary]: row i scores the token after the first i + 1."""
        return self.logits_batch([sentence])[0]

    def logits_batch(self, sentences: Sequence[Sentence]) -> list[np.ndarray]:
        return self._logits([self.read(sentence) for sentence in sentences])

    def score(self, sentence: Sentence, continuations: Sequence[str], rows: int = 1) -> np.ndarray:
        """The log-probability that each text follows the sentence. `rows` is as in `generate_batch`."""
        prompt, texts = self.read(sentence), [self.tokenizer.encode(text) for text in continuations]
        if not prompt:
            raise InputError("The prompt is empty.")
        whole = [copy.deepcopy(prompt) for _ in texts]
        for row, tokens in zip(whole, texts, strict=True):
            row.append(tokens)
        return np.array(
            [
                log_softmax(logits[len(prompt) - 1 : -1], -1)[np.arange(len(tokens)), tokens].sum()
                for logits, tokens in zip(self._logits(whole, rows), texts, strict=True)
            ]
        )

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
        if grammar is not None and repr(grammar) not in self._automata:
            self._automata[repr(grammar)] = token_automaton(grammar, self.tokenizer)
        seeds = [(seed, row) for row in range(len(sentences))]
        automaton = self._automata.get(repr(grammar))
        batch = self._prompts([self.read(sentence) for sentence in sentences], rows)
        return decode(self.network, self.tokenizer, batch, max_tokens, temperature, seeds, automaton)

    def _logits(self, rows: list[Row], fewest_rows: int = 1) -> list[np.ndarray]:
        passes, arrays = Passes.of(self.network)
        logits = np.asarray(passes.logits(arrays, self._prompts(rows, fewest_rows)))
        return [logits[index, : len(row)] for index, row in enumerate(rows)]

    def _prompts(self, rows: list[Row], fewest_rows: int = 1) -> Batch:
        context = self.config.decoder.context
        if not rows or not all(rows):
            raise InputError("The prompt is empty.")
        longest = max(map(len, rows))
        if longest > context:
            raise InputError(
                f"The prompt has {longest} tokens, but this model's context holds {context}. Shorten it."
            )
        rows = rows + [Row()] * (bucket(len(rows), fewest_rows) - len(rows))
        return collate(rows, min(context, bucket(longest, _SHORTEST_BUCKET)), self.network.encoders)
