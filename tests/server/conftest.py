from pathlib import Path

import pytest

from tests.server.harness import Server, headway


def pytest_configure(config):
    config.addinivalue_line("markers", "real_model: needs the GGUF file that HEADWAY_REAL_MODEL names")
    # The openai package frowns on its own client for /v1/completions.
    config.addinivalue_line("filterwarnings", "ignore:deprecated:DeprecationWarning")


def synthesize(tmp_path_factory, *flags, preset="tiny"):
    result = headway("synth", preset, "-o", tmp_path_factory.mktemp("model"), *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Writes printable words, and never ends by itself."""
    return synthesize(tmp_path_factory)


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    """A draft head for `model`, in a folder where `run` does not find it."""
    return Path(synthesize(tmp_path_factory, "--mtp", "0.7", "--mtp-only"))


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Writes any bytes, and every layer has a say in which."""
    return synthesize(tmp_path_factory, "--random")


@pytest.fixture(scope="session")
def networked(model):
    """Takes itself to be on a network, though this short form of 127.0.0.1 keeps it on loopback."""
    with Server("serve", "-m", model, "--host", "127.1", "--cors-origins", "http://listed.example") as started:
        yield started


@pytest.fixture(scope="session")
def server(model):
    with Server("serve", "-m", model, "-a", "tiny,small", "-c", "256", "--decode-overlap") as started:
        yield started
