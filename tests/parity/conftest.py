import functools

import pytest

from scripts.convert.writer import convert
from tests.parity.random_models import CONFIGS, recorded_tensors, write_checkpoint


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Gives the GGUF file of an architecture's random model, in a format."""

    @functools.cache
    def checkpoint(architecture):
        tensors = recorded_tensors(architecture)
        return write_checkpoint(tmp_path_factory.mktemp(architecture), CONFIGS[architecture], tensors)

    @functools.cache
    def model(architecture, format_name):
        return convert(checkpoint(architecture), checkpoint(architecture) / f"{format_name}.gguf", format_name)

    return model
