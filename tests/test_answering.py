from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from palme import Generation, InputError
from palme_experiments.asking import sentence_for
from palme_policies.answering import answer
from palme_policies.interfaces import canonical


def test_the_vote_is_the_commonest_sample(small):
    sentence = [" Q: how to grasp the red object A:"]
    vote = answer(small, sentence, 6, temperature=1.0, seed=4, samples=8)
    drawn = Counter(canonical(reply.text) for reply in small.generate_batch([sentence] * 8, 6, 1.0, 4))
    assert vote.votes == drawn and len(drawn) > 1
    assert drawn[canonical(vote.text)] == max(drawn.values()) == 8 * vote.confidence
    with pytest.raises(InputError, match="temperature"):
        answer(small, sentence, samples=2)


class Scripted:
    """Three lines of thought, and the conclusion that follows from each."""

    def generate_batch(self, sentences, *_):
        thoughts = [" One and two. So the answer is 9", " Two and one.", " Two and two."]
        conclusions = {" One and two.": " 3.\nQ: more", " Two and one.": ": 3", " Two and two.": " 4"}
        texts = [conclusions.get(s[-1].removesuffix(" So the answer is")) for s in sentences]
        return [Generation(text, [], "end", 0) for text in (texts if all(texts) else thoughts)]


def test_different_reasons_vote_for_one_answer():
    vote = answer(Scripted(), ["How many?"], temperature=1.0, samples=3, reason=True)
    assert (vote.text, vote.votes, vote.reasoning) == ("3.", {"3": 2, "4": 1}, "One and two.")


def test_solved_examples_come_first(toy, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    (tmp_path / "shots.csv").write_text("image,question,reasoning,answer\na.png,Dark?,It is black.,yes\n")
    sentence, shown_how = sentence_for(toy, "Light?", [Path("b.png")], False, tmp_path / "shots.csv")
    assert shown_how and "".join(getattr(part, "name", part) for part in sentence) == (
        "Given a.png. Q: dark A: It is black. So the answer is yes\nGiven b.png. Q: light A:"
    )
