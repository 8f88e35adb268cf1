import errno
import functools
import json
import shutil
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx

from palme import InputError
from palme.loss import answer_loss, judged
from palme.mixtures import Example, ListSource, Mixture, Pair
from palme.trainer import Trainer, TrainingConfig
from palme.training import TrainingError, train

WORDS = ["red", "blue", "green", "yellow", "pink", "black", "white"]
PICTURES = np.random.default_rng(0).integers(0, 256, (len(WORDS), 8, 16, 3), np.uint8)
NAMING = ListSource(
    [Example([picture], [Pair(" what", f" {word}")]) for picture, word in zip(PICTURES, WORDS, strict=True)]
)


def set_up(model, source=NAMING, **settings):
    mixture = Mixture({"naming": (source, 1.0)}, model, rows=4, length=16)
    config = TrainingConfig(**{"steps": 30, "log_every": 5, "save_every": 10} | settings)
    return Trainer(model.network, functools.partial(answer_loss, mixture.names), config), mixture.batch


def weights(model):
    return {name: np.array(variable[...]) for name, variable in model.variables().items()}


def records(folder):
    return [json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_three_parts_equal_one_run(make_toy, tmp_path):
    whole = make_toy(dropout=0.1, layers=1)
    train(*set_up(whole), tmp_path / "whole")
    for seed, until in enumerate((10, 20, 30)):
        parts = make_toy(
            seed, dropout=0.1, layers=1
        )  # later parts must take every weight from the checkpoint
        train(*set_up(parts), tmp_path / "parts", until)
    np.testing.assert_equal(weights(parts), weights(whole))
    assert records(tmp_path / "parts") == records(tmp_path / "whole")
    assert [record["step"] for record in records(tmp_path / "whole")] == [5, 10, 15, 20, 25, 30]


@pytest.mark.parametrize(("name", "rate"), [("adafactor", 0.03), ("adamw", 0.01), ("muon", 0.03)])
def test_each_optimizer_learns_to_name_pictures(make_toy, name, rate):
    model = make_toy(layers=1)
    # At a constant rate the last step's weights still jump about, differently on each kind of CPU.
    optimizer = {"name": name, "learning_rate": rate, "schedule": "linear-decay"}
    trainer, batches = set_up(model, steps=300, optimizer=optimizer, precision="bfloat16")
    assert judged(model.network, batches(0))["answers"] == (0, 4)
    for step in range(300):
        trainer.step(step, batches(step))
    trainer.update_module()
    assert [model.generate([picture, " what"]).text.strip() for picture in PICTURES] == WORDS
    assert judged(model.network, batches(0))["answers"] == (4, 4)


def test_microbatches_do_not_change_the_gradient(make_toy):
    uneven = ListSource([Example([], [Pair(" what", " red" * count)]) for count in (1, 9, 2, 5)])
    moments = []
    for parts in (1, 4):
        trainer, batches = set_up(
            make_toy(encoders={}), uneven, microbatches=parts, optimizer={"name": "adamw", "clip_norm": 1e9}
        )
        trainer.step(1, batches(0))
        moments.append(jax.tree.leaves(trainer.state["optimizer"]))
    for one, four in zip(*moments, strict=True):
        np.testing.assert_allclose(one, four, atol=1e-6)


def test_frozen_weights_escape_weight_decay(make_toy, tmp_path):
    model = make_toy(layers=1)
    before = weights(model)
    frozen = ("decoder", "encoders.image.stem")
    train(*set_up(model, frozen=frozen, optimizer={"name": "adamw", "weight_decay": 0.5}), tmp_path, 3)
    changed = {name for name, value in weights(model).items() if not np.array_equal(value, before[name])}
    assert "encoders.image.projector.kernel" in changed
    assert not [name for name in changed if name.startswith(frozen) or name.endswith(("mean", "deviation"))]
    with pytest.raises(InputError, match="decodr"):
        set_up(model, frozen=("decodr",))


def test_a_batch_without_answers_is_harmless(make_toy):
    trainer, batches = set_up(make_toy(encoders={}), ListSource([Example(["only a prefix"])]))
    assert trainer.step(1, batches(0))["loss"] == (0, 0)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trainer.state))


def test_mixture_shares_and_epochs(toy):
    few = ListSource([Example([word]) for word in WORDS])
    mixture = Mixture({"a": (few, 3.0), "b": (NAMING, 1.0)}, toy, rows=4, length=16, seed=1)
    drawn = [mixture.draw(position) for position in range(20_000)]
    assert Counter(source for source, _ in drawn[:400]) == {0: 300, 1: 100}
    words = [example.prefix[0] for source, example in drawn if source == 0]
    epochs = [tuple(words[start : start + 7]) for start in range(0, 14_994, 7)]
    assert all(sorted(epoch) == sorted(WORDS) for epoch in epochs)
    assert len(set(epochs)) > 1000
    with pytest.raises(InputError, match=r"'a' has weight -1"):
        Mixture({"a": (few, -1)}, toy, 4, 16)


def line_fit():
    """The trainer takes any module and loss."""

    def loss(line, batch, key):
        return {"loss": (((line(batch) - 1) ** 2).sum(), jnp.asarray(len(batch)))}

    return Trainer(
        nnx.Linear(2, 1, rngs=nnx.Rngs(0)), loss, TrainingConfig(steps=30, log_every=1, save_every=10)
    )


def points(step):
    return np.random.default_rng(step).normal(size=(4, 2))


def assert_resumes_like_an_unbroken_run(folder):
    broken, unbroken = line_fit(), line_fit()
    train(broken, points, folder)
    train(unbroken, points, folder.parent / "unbroken")
    np.testing.assert_array_equal(broken.module.kernel[...], unbroken.module.kernel[...])
    assert records(folder) == records(folder.parent / "unbroken")


@pytest.mark.parametrize("bad_step", [15, 20])
def test_a_non_finite_update_is_never_saved(tmp_path, bad_step):
    with pytest.raises(TrainingError, match=f"step {bad_step}.*after step 10"):
        train(
            line_fit(), lambda step: points(step) * (np.nan if step + 1 == bad_step else 1), tmp_path / "run"
        )
    assert_resumes_like_an_unbroken_run(tmp_path / "run")


def test_killed_while_saving(tmp_path):
    train(line_fit(), points, folder := tmp_path / "run", 20)
    shutil.move(folder / "checkpoints/20", half := folder / "checkpoints/20.orbax-checkpoint-tmp")
    shutil.rmtree(half / "default")
    with (folder / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 2')
    assert_resumes_like_an_unbroken_run(folder)


def test_a_full_disk_stops_the_run_with_its_cause(tmp_path, monkeypatch):
    def no_space(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    train(line_fit(), points, tmp_path / "run", 10)
    with monkeypatch.context() as patch:
        patch.setattr(ocp.CheckpointManager, "save", no_space)
        with pytest.raises(TrainingError, match=r"step 20.*No space left"):
            train(line_fit(), points, tmp_path / "run")
    assert_resumes_like_an_unbroken_run(tmp_path / "run")


def test_a_damaged_checkpoint_is_named(tmp_path):
    train(line_fit(), points, tmp_path, 20)
    for file in (tmp_path / "checkpoints/20/default").rglob("d/*"):
        file.write_bytes(b"")
    with pytest.raises(TrainingError, match=r"checkpoints/20 is damaged"):
        train(line_fit(), points, tmp_path)
