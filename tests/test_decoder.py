import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, log_softmax, logsumexp, softmax

import palme
from palme.loss import token_losses
from palme.optimizers import OptimizerConfig
from palme.sentences import collate
from palme_encoders.attention import attend
from palme_encoders.layers import matmul


def reference_logits(weights, config, tokens):
    """PaLM in float64, a head at a time, with RoPE as complex multiplication."""
    d, size = config.width, config.head_size

    def norm(x, scale):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6) * scale

    def rope(x):
        turn = np.exp(1j * np.outer(np.arange(len(x)), 10000 ** (-2 * np.arange(size // 2) / size)))
        z = (x[:, : size // 2] + 1j * x[:, size // 2 :]) * turn
        return np.hstack([z.real, z.imag])

    x = weights["decoder.embedding"][tokens]
    for layer in range(config.layers):
        name = f"decoder.blocks.{layer}."
        fused = norm(x, weights[name + "norm.scale"]) @ weights[name + "input.kernel"]
        gate, value = fused[:, : 4 * d], fused[:, 4 * d : 8 * d]
        *queries, key, memory = np.hsplit(fused[:, 8 * d :], config.heads + 2)
        future = np.triu(np.full((len(x), len(x)), -np.inf), 1)
        heads = [softmax(rope(q) @ rope(key).T / np.sqrt(size) + future, 1) @ memory for q in queries]
        x = x + (gate * expit(gate) * value) @ weights[name + "mlp_output.kernel"]
        x = x + np.hstack(heads) @ weights[name + "attention_output.kernel"]
    return norm(x, weights["decoder.norm.scale"]) @ weights["decoder.embedding"].T / np.sqrt(d)


@pytest.mark.parametrize("width", [32, 128])  # fewer and more columns than the 64 rows of a prompt
def test_logits_match_numpy(make_toy, width):
    model = make_toy(encoders={}, width=width)
    random = np.random.default_rng(0)
    for name, variable in model.variables().items():
        if name.endswith("scale"):
            variable[...] = jnp.asarray(random.uniform(0.5, 1.5, variable.shape), jnp.float32)
    weights = {name: np.asarray(variable[...], np.float64) for name, variable in model.variables().items()}
    text = "Once upon a time, put the red cube on the blue one."
    expected = reference_logits(weights, model.config.decoder, model.tokenizer.encode(text))
    np.testing.assert_allclose(model.logits([text]), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("preset", "published"), [("8b", 8_631_877_632), ("62b", 62_495_129_600), ("540b", 540_354_281_472)]
)
def test_published_parameter_counts(preset, published):
    assert palme.count_parameters(palme.PRESETS[preset]) == published


def test_initialisation_follows_the_paper(tokenizer):
    model = palme.Model.create(palme.ModelConfig(decoder=palme.PRESETS["tiny"]), tokenizer)
    for name, variable in model.variables().items():
        assert name.rsplit(".", 1)[1] in ("kernel", "scale", "embedding")  # no biases
        if not name.endswith("scale"):
            expected = 1 if name.endswith("embedding") else variable.shape[0] ** -0.5
            assert np.std(variable[...]) == pytest.approx(expected, rel=0.03)


def test_dropout_acts_only_with_a_key(make_toy):
    network = (model := make_toy(encoders={}, dropout=0.1)).network
    batch = collate([model.read("the red cube")], 8, {})
    forward = jax.jit(lambda key: network(batch, key))
    assert not np.allclose(forward(jax.random.key(0)), forward(jax.random.key(1)))
    np.testing.assert_array_equal(model.logits("the red cube"), make_toy(encoders={}).logits("the red cube"))


def test_loss_is_cross_entropy_plus_z_loss():
    logits, targets = np.random.default_rng(0).normal(size=(5, 11)) * 3 + 20, np.arange(5)
    expected = -log_softmax(logits, 1)[targets, targets] + 1e-4 * logsumexp(logits, 1) ** 2
    np.testing.assert_allclose(token_losses(jnp.asarray(logits), targets), expected, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 3e-2)])
def test_written_out_gradients_match_autodiff(dtype, tolerance):
    random = np.random.default_rng(1)
    q, k, v, w = (
        random.normal(size=shape).astype("f") for shape in [(2, 18, 8), (2, 6, 8), (2, 6, 8), (2, 8, 5)]
    )
    bias = np.where(np.tri(6), 0, -1e30).repeat(3, 0).astype("f")

    def ours(q, k, v, w):
        return jnp.sin(matmul(matmul(attend(q, k, v, bias, dtype), w, dtype), w, dtype, True) / 4).sum()

    def plain(q, k, v, w):
        return jnp.sin(jax.nn.softmax(q @ k.mT / np.sqrt(8) + bias) @ v @ w @ w.mT / 4).sum()

    gradients = (jax.jit(jax.grad(function, (0, 1, 2, 3)))(q, k, v, w) for function in (ours, plain))
    for got, expected in zip(*gradients, strict=True):
        assert np.linalg.norm(got - expected) < tolerance * np.linalg.norm(expected)


def test_adafactor_matches_numpy():
    random = np.random.default_rng(2)
    expected = {"kernel": random.normal(size=(130, 140)) * 0.2, "scale": np.ones(4)}
    parameters = jax.tree.map(jnp.float32, expected)
    optimizer = OptimizerConfig().build(steps=100)
    state, update = optimizer.init(parameters), jax.jit(optimizer.update)
    second, first = dict.fromkeys(expected, 0.0), dict.fromkeys(expected, 0.0)
    for k in range(1, 31):
        gradients = {
            name: random.normal(size=p.shape) * (1e-3 if k % 2 else 5) for name, p in expected.items()
        }
        updates, state = update(jax.tree.map(jnp.float32, gradients), state, parameters)
        parameters = jax.tree.map(jnp.add, parameters, updates)
        clip = min(1, 1 / np.sqrt(sum((g**2).sum() for g in gradients.values())))
        rate, beta2 = 1 / np.sqrt(max(k, 10_000)), 1 - k**-0.8
        for name, p in expected.items():
            g = gradients[name] * clip
            second[name] = beta2 * second[name] + (1 - beta2) * g**2
            first[name] = 0.9 * first[name] + 0.1 * rate * np.sqrt((p**2).mean()) * g / np.sqrt(second[name])
            expected[name] = (1 - rate**2) * p - first[name]
    for name in expected:
        np.testing.assert_allclose(parameters[name], expected[name], atol=2e-6)


@pytest.mark.parametrize(("k", "rate"), [(1, 0.01), (10_000, 0.01), (40_000, 0.005), (1_000_000, 0.001)])
def test_palm_learning_rate(k, rate):
    assert OptimizerConfig().rate(steps=10)(k - 1) == pytest.approx(rate)


@pytest.mark.parametrize("shape", [(24, 96), (96, 24)])
def test_muon_steps_along_the_orthogonal_factor(shape):
    gradient = np.random.default_rng(3).normal(size=shape).astype("f")
    optimizer = OptimizerConfig(name="muon", learning_rate=1.0).build(steps=10)
    parameters = {"kernel": jnp.zeros(shape)}
    step = -jax.jit(optimizer.update)({"kernel": gradient}, optimizer.init(parameters), parameters)[0][
        "kernel"
    ]
    u, _, vt = np.linalg.svd(gradient, full_matrices=False)
    in_that_basis = u.T @ step @ vt.T / max(1, shape[1] / shape[0]) ** 0.5
    assert np.abs(in_that_basis - np.eye(24)).max() < 0.35
    assert np.abs(in_that_basis - np.diag(np.diag(in_that_basis))).max() < 0.05


@pytest.mark.parametrize("rows", [1, 2, 8, 9, 32, 33])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_few_rows_through_a_large_matrix_give_numpys_product(rows, transposed):
    random = np.random.default_rng(rows)
    a, b = random.normal(size=(rows, 576)), random.normal(size=(576, 520))
    found = jax.jit(matmul, static_argnums=(2, 3))(a, b.T if transposed else b, "float32", transposed)
    np.testing.assert_allclose(found, a @ b, atol=1e-3)
