"""Meshes of virtual devices, and hosts on loopback, against one device."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import palme
from palme.trainer import Trainer, TrainingConfig
from palme.training import steps
from palme_experiments.cli import main
from palme_experiments.shares import Share
from palme_experiments.training.recipe import read_recipe
from palme_experiments.training.rehearsal import dry_run

RECIPE = """
model = "toy"
batch = { rows = 8, length = 32 }
sources.mine = { type = "questions", path = "a.csv", held_out = 0 }
[training]
steps = 40
log_every = 1
save_every = 4
microbatches = 2
optimizer = { name = "adamw", learning_rate = 0.003 }
"""
MESHES = {
    "data": "mesh = { data = 4 }",
    "fsdp": "mesh = { fsdp = 4 }\nremat = true",
    "tensor": "mesh = { tensor = 4 }",
}


def losses(run):
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture
def folder(tmp_path, monkeypatch, make_toy):
    """With the run `one`, on one device."""
    monkeypatch.chdir(tmp_path)
    palme.save(make_toy(layers=1), "toy")
    Image.effect_mandelbrot((16, 8), (-2, -1, 1, 1), 9).save("p.png")
    # One host's rows often have an image where the other's have none.
    rows = (
        f"{'p.png' * (n % 2 == 0 or n == 7) * (n < 8)},what is {n},{'red ' * (n + 1)}\n" for n in range(9)
    )
    Path("a.csv").write_text("image,question,answer\n" + "".join(rows))
    Path("one.toml").write_text(RECIPE)
    assert main(["train", "one.toml", "--out", "one"]) == 0
    return tmp_path


@pytest.mark.slow
def test_each_mesh_gives_the_losses_of_one_device(folder, capfd):
    for name, mesh in MESHES.items():
        Path(f"{name}.toml").write_text(RECIPE + mesh)
    script = (
        "from palme_experiments.cli import main\n"
        f"for n in {list(MESHES)}: assert not main(f'train {{n}}.toml --out {{n}} --steps 8'.split())"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)
    for name in MESHES:
        np.testing.assert_allclose(losses(folder / name), losses(folder / "one")[:8], rtol=1e-4)
    logits = [palme.load(name).logits(["what is 3"]) for name in MESHES]  # saved on four, loaded on one
    np.testing.assert_allclose(logits[1:], [logits[0]] * 2, atol=1e-3)
    assert main(["train", "data.toml", "--out", "here"]) == 2
    assert "has 4 device(s), but JAX finds 1" in capfd.readouterr().err


def start_hosts():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = f"-m palme_experiments train two.toml --out two --hosts 2 --coordinator {address} --host"
    return [subprocess.Popen([sys.executable, *command.split(), host]) for host in "01"]


@pytest.mark.slow
def test_two_hosts_equal_one_and_outlive_a_kill(folder):
    Path("two.toml").write_text(RECIPE + "mesh = { fsdp = 2 }")
    hosts = start_hosts()
    try:
        while not Path("two/checkpoints/8").exists():
            assert [host.poll() for host in hosts] == [None, None]
            time.sleep(0.01)
        for host in reversed(hosts):  # the second dies, and a scheduler then ends the first
            host.kill()
            host.wait()
        assert len(losses(folder / "two")) < 40
        hosts = start_hosts()
        assert [host.wait(240) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    np.testing.assert_allclose(losses(folder / "two"), losses(folder / "one"), rtol=1e-3)


def test_accumulated_batches_equal_one_large_batch():
    points = np.random.default_rng(0).normal(size=(28, 2))

    def trained(batches, **settings):
        config = TrainingConfig(steps=4, optimizer={"name": "adamw"}, **settings)
        line = nnx.Linear(2, 1, rngs=nnx.Rngs(0))
        trainer = Trainer(line, lambda line, x, _: {"loss": (((line(x) - 1) ** 2).sum(), len(x))}, config)
        return [sums["loss"] for _, sums in steps(trainer, batches.__getitem__, 0, 4)]

    ramp = trained(np.split(points, 14), accumulate={1: 2, 2: 4})
    np.testing.assert_allclose(ramp, trained(np.split(points, [2, 6, 14, 22])), rtol=1e-5)


def test_hosts_share_the_work_and_then_help_each_other():
    orders = [Share(host, 3).in_turn(range(8)) for host in range(3)]
    assert [order[:2] for order in orders] == [[0, 3], [1, 4], [2, 5]]
    assert all(sorted(order) == list(range(8)) for order in orders)


def test_the_12b_step_lowers_with_no_devices():
    sizes = dry_run(read_recipe("palme-12b"))
    vit = 56 * (4 * 1792**2 + 2 * 1792 * 15360)
    assert sizes["parameters"] == pytest.approx(8_631_877_632 + vit, rel=0.002)
    assert sizes["bytes_a_device"]["weights"] == pytest.approx(4 * sizes["parameters"] / 128, rel=0.01)
    assert sum(array.nbytes for array in jax.live_arrays()) < 2e9
