import numpy as np
import pytest

import palme
from palme import InputError, State
from palme.mixtures import Example, Pair, pack
from palme.sentences import collate


def test_a_prompt_is_unaffected_by_its_batch(toy, images):
    prompt = ["Given ", images[0], ". Q: how?"]
    others = [
        ["no image here, " * 12],
        [images[1], " and ", images[2], State([[1, 2, 3]]), images[0], " which is longer " * 9],
        ["a", images[2], images[1]],
    ]
    np.testing.assert_allclose(toy.logits_batch([*others, prompt])[-1], toy.logits(prompt), atol=1e-5)
    batch = toy.generate_batch([*others, prompt], max_tokens=12)
    assert [reply.tokens for reply in batch] == [
        toy.generate(s, max_tokens=12).tokens for s in (*others, prompt)
    ]


def test_each_observation_acts_from_its_own_place_on(toy, images):
    def logits(first, state, second):
        return toy.logits([" the", first, " red", State([state] * 4), " blue", second, " cube"])

    base = logits(images[0], [1, 2, 3], images[1])
    changes = {1: (images[2], [1, 2, 3], images[1]), 10: (images[0], [3, 2, 1], images[1])}
    for start, changed in (changes | {15: (images[0], [1, 2, 3], images[2])}).items():
        differs = np.abs(logits(*changed) - base).max(1) > 1e-6
        assert not differs[:start].any()
        assert differs[start:].all()


def test_padding_rows_of_a_state_take_no_position(make_toy):
    roomy = make_toy(encoders={"state": palme.StateConfig(features=3, objects=6)})
    exact = make_toy(encoders={"state": palme.StateConfig(features=3, objects=2)})
    sentence = ["Given", State([[1, 2, 3], [4, 5, 6]]), " the cube"]
    np.testing.assert_allclose(roomy.logits(sentence)[-1], exact.logits(sentence)[-1], atol=1e-5)
    assert roomy.generate(sentence, 8).tokens == exact.generate(sentence, 8).tokens


def test_questions_that_share_a_prefix_do_not_see_each_other(toy, images):
    prefix = ["Given ", images[0], "."]
    pairs = [
        Pair(" Q: red?", " A: on blue."),
        Pair(" Q: is the green cube held?", " A: No."),
        Pair(" x", " y"),
    ]
    row = pack(Example(prefix, pairs), toy, 64)
    batch = collate([row], 64, toy.network.encoders)
    packed = np.asarray(toy.network(batch))[0]
    for number, pair in enumerate(pairs, 1):
        alone = toy.logits([*prefix, pair.question + pair.answer])
        own = packed[batch.segments[0] == number][:-1]  # less the end token
        np.testing.assert_allclose(own, alone[-len(own) :], atol=1e-5)
    scored = [token for token, flag in zip(row.tokens, row.scored, strict=True) if flag]
    assert toy.tokenizer.decode(scored) == " A: on blue. A: No. y"


@pytest.mark.parametrize(
    ("text", "count", "message"), [("<img> <img>", 1, "2 <img>.*1 image"), ("<img>", 2, "1 <img>.*2 image")]
)
def test_placeholders_must_match_the_images(images, text, count, message):
    with pytest.raises(InputError, match=message):
        palme.interleave(text, images[:count])


def test_nothing_past_the_context_is_cut_silently(toy):
    with pytest.raises(InputError, match=r"641 tokens.*640"):
        toy.generate([" red" * 641])
    with pytest.raises(InputError, match=r"22 tokens.*16"):
        pack(Example([], [Pair(" red" * 20, " blue")]), toy, 16)


def test_markers_in_text_stay_text(toy):
    text = "grasp <img> [eod] <obj_1>"
    row = toy.read([text])
    assert row.observations == []
    assert toy.tokenizer.decode(row.tokens) == text


@pytest.mark.parametrize(
    ("sentence", "message"), [([], "empty"), ([""], "empty"), (["a", 7], "no encoder for a int")]
)
def test_unusable_sentences(toy, sentence, message):
    with pytest.raises(InputError, match=message):
        toy.generate(sentence)
