"""The sentence forms that robot models are trained on and asked in: the paper's, or a chat template."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from palme import Model
from palme.mixtures import Example, Pair
from palme_encoders.encoder import Special

ANSWER = " A:"
CONCLUSION = " So the answer is"  # between reasoning and its answer


class Exchange(NamedTuple):
    text: str
    answer: str = ""
    history: Sequence[str] = ()
    given: int = 0  # characters of the answer that are shown and not learnt


Shot = tuple[Sequence[Any], Exchange]  # a solved example, after its observations


def told(history: Sequence[str], most: int, stepwise: bool) -> Sequence[str]:
    """The last skills. A dialogue names a retried one once, so that no retries push the others out."""
    if stepwise:
        history = [skill for skill, _ in itertools.groupby(history)]
    return history[max(0, len(history) - most) :]


def _so_far(history: Sequence[str]) -> str:
    return f"So far: {', '.join(history)}. " if history else ""


class Form:
    """`Given <observation>. So far: <skills>. Q: <text> A: <answer>`"""

    @staticmethod
    def of(model: Model | None) -> Form:
        return ChatForm(model) if model and model.tokenizer.chats else Form()

    def stepwise(self) -> Form:
        """The form in which a plan is asked for one step at a time."""
        return DialogueForm()

    def prompt(self, observations: Sequence[Any], asked: Exchange, shots: Sequence[Shot] = ()) -> list[Any]:
        return [*self.fixed(shots), *self._prefix(observations), self._question(asked) + ANSWER]

    def fixed(self, shots: Sequence[Shot]) -> list[Any]:
        """The parts that every prompt with these shots begins with."""
        return [part for seen, shot in shots for part in (*self.prompt(seen, shot), f" {shot.answer}\n")]

    def example(self, observations: Sequence[Any], exchanges: Iterable[Exchange]) -> Example:
        return Example(self._prefix(observations), spare=map(self.pair, exchanges))

    def episode(self, steps: Sequence[Shot], questions: Iterable[Exchange] = ()) -> Example:
        """Steps towards one goal, in order, and questions about the last. This form keeps only that one."""
        observations, last = steps[-1]
        return self.example(observations, itertools.chain([last], questions))

    def pair(self, exchange: Exchange) -> Pair:
        answer = f"{ANSWER} {exchange.answer}"
        cut = exchange.given and len(ANSWER) + 1 + exchange.given
        return Pair(self._question(exchange) + answer[:cut], answer[cut:])

    def _prefix(self, observations: Sequence[Any]) -> list[Any]:
        parts = [part for observation in observations for part in (" and ", observation)]
        return ["Given ", *parts[1:], "."] if parts else []

    def _question(self, asked: Exchange) -> str:
        return f" {_so_far(asked.history)}Q: {asked.text}"


class DialogueForm(Form):
    """`Human: <text> Robot: <skills>. I see <observation>. <next skill>`"""

    def prompt(self, observations: Sequence[Any], asked: Exchange, shots: Sequence[Shot] = ()) -> list[Any]:
        return [*self.fixed(shots), self._so_far(asked), *self._look(observations, asked), "."]

    def example(self, observations: Sequence[Any], exchanges: Iterable[Exchange]) -> Example:
        """The first exchange is the dialogue. The others are questions asked in place of its next skill."""
        exchanges = iter(exchanges)
        return self.episode([(observations, next(exchanges))], exchanges)

    def episode(self, steps: Sequence[Shot], questions: Iterable[Exchange] = ()) -> Example:
        """Each history begins the next, so the earlier steps branch off the last one's prompt."""
        *earlier, (observations, last) = steps
        whole, prefix, written = self._so_far(last), list[Any](), 0
        for seen, step in earlier:
            if whole.startswith(so_far := self._so_far(step)):
                prefix += [
                    whole[written : len(so_far)],
                    Pair([*self._look(seen, step), "."], f" {step.answer}"),
                ]
                written = len(so_far)
        prefix += [whole[written:], *self._look(observations, last)]
        return Example(prefix, [Pair(".", f" {last.answer}")], map(self.pair, questions))

    def _so_far(self, asked: Exchange) -> str:
        return f"Human: {asked.text} Robot: {', '.join(asked.history)}".rstrip()

    def _look(self, observations: Sequence[Any], asked: Exchange) -> list[Any]:
        return ["." * bool(asked.history) + " I see ", *(self._prefix(observations)[1:-1] or ["nothing"])]


class ChatForm(Form):
    """The user's turn is the observations and the text."""

    def __init__(self, model: Model) -> None:
        self._chat = model.chat

    def stepwise(self) -> Form:
        return self

    def prompt(self, observations: Sequence[Any], asked: Exchange, shots: Sequence[Shot] = ()) -> list[Any]:
        turns: list[Any] = []
        for seen, exchange in (*shots, (observations, asked)):
            turns += [[*seen, _so_far(exchange.history) + exchange.text], exchange.answer]
        return self._chat(*turns[:-1])

    def fixed(self, shots: Sequence[Shot]) -> list[Any]:
        # It ends with a special token, because no piece of text reaches across one.
        sentence = self.prompt([None], Exchange(""), shots)
        before = sentence[: next(index for index, part in enumerate(sentence) if part is None)]
        return before[: max((i + 1 for i, part in enumerate(before) if isinstance(part, Special)), default=0)]

    def example(self, observations: Sequence[Any], exchanges: Iterable[Exchange]) -> Example:
        sentence = self.prompt(observations, Exchange(""))
        shared = max(
            (i + 1 for i, part in enumerate(sentence) if not isinstance(part, str | Special)), default=0
        )

        def pair(exchange: Exchange) -> Pair:
            answer, cut = f" {exchange.answer}", exchange.given and 1 + exchange.given
            return Pair([*self.prompt(observations, exchange)[shared:], answer[:cut]], answer[cut:])

        return Example(sentence[:shared], spare=map(pair, exchanges))
