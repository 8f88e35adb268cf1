import json
import os
import tempfile

# Before JAX is imported. Tests and the processes that they start then compile each thing once between them.
if "PALME_TESTS_CACHE" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory(prefix="palme-compiled-")
    os.environ["PALME_TESTS_CACHE"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = _CACHE.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

import numpy as np
import pytest

import palme
from palme_experiments.cli import main
from palme_experiments.training.vocabulary import train_tokenizer

TOY_DECODER = palme.DecoderConfig(layers=2, width=32, heads=3, head_size=8, vocabulary=1024, context=640)
TOY_ENCODERS = {
    "image": palme.ViTConfig(
        image_size=(16, 8), stem=[{"channels": 16, "kernel": (4, 4), "stride": 4}], layers=1, heads=2
    ),
    "state": palme.StateConfig(features=3, objects=4, hidden=16),
}


@pytest.fixture(scope="session")
def tokenizer():
    return train_tokenizer(1024)


@pytest.fixture(scope="session")
def make_toy(tokenizer):
    def make(seed=0, encoders=TOY_ENCODERS, **decoder):
        config = palme.ModelConfig(decoder=TOY_DECODER.model_copy(update=decoder), encoders=encoders)
        model = palme.Model.create(config, tokenizer, seed)
        # At full size an untrained model's tied embedding just repeats the last token, whatever came before.
        model.network.decoder.embedding[...] *= 0.3
        return model

    return make


@pytest.fixture(scope="session")
def toy(make_toy):
    """An untrained model that no test changes."""
    return make_toy()


@pytest.fixture(scope="session")
def small():
    return palme.load("small")


@pytest.fixture
def small_shards(monkeypatch):
    """For a training of a few steps, which would spend most of its time rendering scenes."""
    for module in ("tamp_scenes", "tamp_source"):
        monkeypatch.setattr(f"palme_experiments.training.{module}.SHARD_SIZE", 32)


@pytest.fixture
def images():
    return list(np.random.default_rng(0).integers(0, 256, (3, 8, 16, 3), np.uint8))


class Cli:
    def __init__(self, capfd):
        self._capfd = capfd

    def _run(self, arguments):
        self._capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *self._capfd.readouterr()

    def ok(self, *arguments):
        status, out, err = self._run(arguments)
        assert status == 0, err
        return out

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a user's mistake gets."""
        status, _, err = self._run(arguments)
        assert status == 2
        assert len(err.strip().splitlines()) == 1, err
        return err


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """The command line, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return Cli(capfd)
