import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import palme
from palme import InputError, State

KERNEL = "decoder.blocks.1.input.kernel"


@pytest.fixture
def saved(toy, tmp_path):
    palme.save(toy, tmp_path / "model")
    return tmp_path / "model"


def test_twelve_layers_and_statistics_travel_with_the_folder(make_toy, tmp_path, images):
    model = make_toy(seed=5, layers=12)
    model.network.encoders["state"].fit([State([1, 2, 3]), State([2, 4, 9])])
    palme.save(model, tmp_path / "here")
    shutil.move(tmp_path / "here", tmp_path / "there")
    loaded = palme.load(tmp_path / "there")
    assert loaded.variables().keys() == model.variables().keys()
    for name, variable in model.variables().items():
        np.testing.assert_array_equal(loaded.variables()[name][...], variable[...])
    sentence = [images[0], State([3, 2, 1]), " how?"]
    assert loaded.generate(sentence, 5) == model.generate(sentence, 5)
    assert loaded.hash() == model.hash() != make_toy().hash()


def test_saved_from_four_devices_and_loaded_on_one(toy, saved, tmp_path):
    script = f"""
import jax, palme
model = palme.load({str(saved)!r})
mesh = jax.sharding.Mesh(jax.devices(), ("x",))
for variable in model.variables().values():
    if variable.shape[0] % 4 == 0:
        variable.set_value(jax.device_put(variable[...], jax.NamedSharding(mesh, jax.P("x"))))
assert len(model.network.decoder.embedding.get_value().devices()) == 4
palme.save(model, {str(tmp_path / "sharded")!r})
"""
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=four, check=True)
    assert palme.load(tmp_path / "sharded").hash() == toy.hash()


@pytest.mark.parametrize(
    "damage",
    [
        lambda tensors: tensors.pop(KERNEL),
        lambda tensors: tensors.update({KERNEL: tensors[KERNEL].T.copy()}),
        lambda tensors: tensors.update({KERNEL: tensors[KERNEL] * np.nan}),
        lambda tensors: tensors.update({KERNEL + "2": tensors[KERNEL].copy()}),
    ],
)
def test_a_bad_tensor_is_named(saved, damage):
    tensors = safetensors.numpy.load((saved / "model.safetensors").read_bytes())
    damage(tensors)
    safetensors.numpy.save_file(tensors, saved / "model.safetensors")
    with pytest.raises(InputError, match=KERNEL):
        palme.load(saved)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.model", "config.json"])
@pytest.mark.parametrize("kept", [0, 0.5, None])
def test_a_cut_or_missing_file_is_named(saved, name, kept):
    content = (saved / name).read_bytes()
    (saved / name).unlink()
    if kept is not None:
        (saved / name).write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(InputError, match=name):
        palme.load(saved)


def test_one_flipped_bit_is_noticed(saved):
    content = bytearray((saved / "model.safetensors").read_bytes())
    content[-400] ^= 1
    (saved / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        palme.load(saved)


def test_a_newer_format_is_refused(saved):
    config = json.loads((saved / "config.json").read_text())
    (saved / "config.json").write_text(json.dumps(config | {"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        palme.load(saved)


def test_saving_never_replaces_a_model_unasked(make_toy, toy, saved):
    with pytest.raises(InputError, match="already holds"):
        palme.save(make_toy(seed=1), saved)
    assert palme.load(saved).hash() == toy.hash()


def test_a_trained_folder_wins_over_the_bundled_model_of_its_name(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    palme.save(toy, "small")
    assert palme.load("small").hash() == toy.hash()
