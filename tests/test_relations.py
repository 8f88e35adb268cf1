import functools

import jax
import numpy as np
import pytest
from flax import nnx

import palme
from palme_encoders.relations import Relations


def test_a_token_depends_on_where_the_others_are_from_it_and_on_nothing_else():
    random, relations = np.random.default_rng(0), jax.jit(Relations(3, 16, nnx.Rngs(0)))
    tokens, points = random.normal(size=(1, 5, 16)), random.normal(size=(1, 5, 3))
    valid = np.array([[True, True, True, True, False]])
    plain = relations(tokens, points, valid)[:, :4]

    np.testing.assert_allclose(relations(tokens, points + 3, valid)[:, :4], plain, atol=1e-4)
    np.testing.assert_allclose(relations(tokens[:, :4], points[:, :4], valid[:, :4]), plain, atol=1e-4)
    order = [3, 0, 2, 1]
    np.testing.assert_allclose(
        relations(tokens[:, order], points[:, order], valid[:, order]), plain[:, order], atol=1e-4
    )
    points[0, 1] += 1
    assert np.abs(relations(tokens, points, valid)[0, 0] - plain[0, 0]).max() > 0.01


def test_with_a_reach_news_travels_two_steps_and_no_farther():
    relations, tokens = Relations(1, 16, nnx.Rngs(0), 2.5), np.random.default_rng(0).normal(size=(1, 4, 16))
    run = functools.partial(
        jax.jit(relations), points=2.0 * np.arange(4).reshape(1, 4, 1), valid=np.ones((1, 4), bool)
    )
    changed = tokens.copy()
    changed[0, 0] *= -1
    assert (run(changed) != run(tokens)).any(-1).tolist() == [[True, True, True, False]]


def test_relations_need_rows_with_positions():
    with pytest.raises(palme.InputError, match="x, y and z"):
        palme.StateConfig.read({"features": 2, "object_size": 0.05}, "recipe")
