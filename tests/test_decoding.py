import copy
import itertools

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from palme import InputError
from palme.passes import Passes
from palme.sentences import Row, collate
from palme_envs.tamp.grammar import GRAMMAR
from palme_policies.model_planner import ModelPlanner


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 2e-2)])
def test_cached_logits_equal_uncached(make_toy, dtype, tolerance):
    model = make_toy(encoders={})
    model.network.set_attributes(compute_dtype=dtype)
    passes, row = Passes(model.network), Row()
    row.append(np.random.default_rng(0).integers(310, 1000, 600).tolist())
    whole, tokens = jax.jit(model.network)(collate([row], 600, {}))[0], np.array([row.tokens])
    cache = passes.empty_cache(1, 640)
    for first, last in itertools.pairwise((0, 250, *range(251, 601))):
        x, cache = passes.extend(cache, passes.words(tokens[:, first:last]), np.ones((1, last - first), bool))
        if last in (255, 257, 600):
            np.testing.assert_allclose(passes.logits(x)[0, -1], whole[last - 1], atol=tolerance)
    x, _ = passes.extend(passes.empty_cache(1, 640), passes.words(tokens), np.ones((1, 600), bool))
    np.testing.assert_allclose(passes.logits(x)[0], whole, atol=tolerance)


@pytest.mark.parametrize("grammar", [None, GRAMMAR.automaton])
@pytest.mark.parametrize("temperature", [0, 0.1, 3])
def test_guessing_ahead_changes_no_reply(make_toy, grammar, temperature):
    guessing, plain = make_toy(encoders={}, context=64), make_toy(encoders={}, context=64)
    plain._inference.guesses = False
    for seed, prompts in enumerate([[" red blue red"], [" the", " red" * 61], [" on it" * 9, " a", " b"]]):
        ours, expected = (
            m.generate_batch(prompts, 20 + seed, temperature, seed, grammar) for m in (guessing, plain)
        )
        assert [(r.tokens, r.stop_reason) for r in ours] == [(r.tokens, r.stop_reason) for r in expected]
        assert [r.log_probability for r in ours] == pytest.approx(
            [r.log_probability for r in expected], abs=1e-3
        )


def test_a_remembered_beginning_is_the_same_as_reading_it_again(toy, small, images):
    fixed, ends = ["Given ", images[0], "."], [[" Q: which is red"], [images[1], " and so on" * 20]]
    start = toy.remember(fixed)
    for _ in range(2):
        replies = toy.generate_batch([[start, *end] for end in ends], 9)
        assert [r.tokens for r in replies] == [toy.generate([*fixed, *end], 9).tokens for end in ends]
    assert toy.score([start, *ends[0]], [" red"]) == pytest.approx(
        toy.score(fixed + ends[0], [" red"]), abs=1e-4
    )
    with pytest.raises(InputError, match="another model"):
        small.generate([start, " red"])
    with pytest.raises(InputError, match="every sentence"):
        toy.generate_batch([[start, " red"], [" red"]])


def test_new_weights_reach_a_remembered_beginning_and_no_copy(make_toy):
    model = make_toy(encoders={})
    start, before = model.remember([" red blue"]), model.logits([" red blue green"])
    untouched = copy.deepcopy(model)
    model.network.decoder.blocks[0].input.kernel[...] *= 3
    after = model.logits([" red blue green"])
    assert np.abs(after - before).max() > 0.01
    np.testing.assert_allclose(model.logits([start, " green"]), after[2:], atol=1e-4)
    np.testing.assert_array_equal(untouched.logits([" red blue green"]), before)


def test_greedy_decoding_takes_the_likeliest_token(toy):
    reply = toy.generate(["Once upon"], max_tokens=18)
    row = toy.read("Once upon")
    prompt_length = len(row)
    row.append(reply.tokens)
    scores = log_softmax(toy.network(collate([row], len(row), {}))[0, prompt_length - 1 : -1], -1)
    assert reply.tokens == scores.argmax(-1).tolist()
    assert (len(reply.tokens), reply.stop_reason) == (18, "max_tokens")
    assert reply.log_probability == pytest.approx(scores.max(-1).sum(), abs=1e-3)


def test_samples_follow_the_tempered_distribution(toy):
    words = [" red", " blue", " green"]
    grammar = {"start": dict.fromkeys(words, "end"), "end": {}}
    replies = toy.generate_batch([["the"]] * 1024, 1, temperature=0.2, seed=1, grammar=grammar)
    expected = softmax(toy.logits(["the"])[-1][[toy.tokenizer.encode(word)[0] for word in words]] / 0.2)
    assert np.ptp(expected) > 0.2
    np.testing.assert_allclose(
        [np.mean([r.text == word for r in replies]) for word in words], expected, atol=0.05
    )


def test_sampling_repeats_with_its_seed(toy):
    first, again, other = (toy.generate(["the"], 12, temperature=1.0, seed=seed).tokens for seed in (1, 1, 2))
    assert first == again != other


def test_whatever_the_grammar_allows_parses(toy):
    replies = toy.generate_batch([["the"]] * 32, 200, temperature=5.0, grammar=GRAMMAR.automaton)
    assert len({reply.text for reply in replies}) > 15
    for reply in replies:
        assert reply.stop_reason == "end"
        assert " " + GRAMMAR.print(GRAMMAR.parse(reply.text)) == reply.text
        assert reply.tokens == toy.tokenizer.encode(reply.text)  # as training saw it


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ({"start": {" a": "gone"}}, "gone"),
        ({"start": {" a": "end", " a cube": "end"}, "end": {}}, "begins another"),
    ],
)
def test_unusable_grammars(toy, grammar, message):
    with pytest.raises(InputError, match=message):
        toy.generate(["the"], grammar=grammar)


def test_a_full_cache_stops_only_its_own_row(make_toy):
    model = make_toy(encoders={}, context=32)
    full, roomy = model.generate_batch([[" red" * 29], [" red"]], max_tokens=10)
    assert (len(full.tokens), full.stop_reason) == (3, "context")
    assert roomy.tokens == model.generate([" red"], max_tokens=10).tokens


def test_half_a_plan_never_runs(make_toy):
    planner = ModelPlanner(make_toy(encoders={}, context=32), GRAMMAR)
    plan = planner.plan("red" + " red" * 28, {}, ())
    assert plan.skills == ()
    assert "context" in plan.refusal


def test_fifty_lengths_compile_once_a_bucket(make_toy):
    model, compiled = make_toy(encoders={}, layers=1), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **__: compiled.append(event) if event.endswith("backend_compile_duration") else None
    )
    counts = []
    for lengths in (
        (1, 62, 65, 126, 129),
        range(1, 250, 5),
    ):  # one for each bucket of prompt and cache, then 50
        for length in lengths:
            model.generate([" red" * length], max_tokens=3, grammar=GRAMMAR.automaton)
        counts.append(len(compiled))
    jax.monitoring.clear_event_listeners()
    assert counts[1] == counts[0] > 0
