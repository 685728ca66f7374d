"""Each architecture's logits at every position, against recordings of `transformers` and against llama.cpp."""

import gguf
import numpy as np
import pytest

from tests.parity import backends, oracle, record_llama_cpp
from tests.parity.random_models import CONFIGS, Recording
from tests.parity.tolerances import BLOCK_WEIGHTS, assert_close, tolerance_for

QUANTISED = ["Q6_K", "Q5_K", "Q4_K", "Q3_K", "Q2_K", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "Q2_0", "IQ4_NL", "IQ4_XS"]
QUANTISED += ["IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]
RECIPES = {"Q5_K": "Q5_K_M", "Q4_K": "Q4_K_M", "Q3_K": "Q3_K_M", "IQ2_S": "IQ2_M"}  # where the name differs


@pytest.mark.parametrize("device", backends.DEVICES)
@pytest.mark.parametrize("schedule", backends.SCHEDULES)
@pytest.mark.parametrize("format_name", ["f32", "f16", "q8_0"])
@pytest.mark.parametrize("architecture", CONFIGS)
def test_matches_transformers(random_model, architecture, format_name, schedule, device):
    recording = Recording.load(architecture)
    actual = backends.logits(random_model(architecture, format_name), recording.tokens, device, schedule)
    assert_close(actual, recording.logits, tolerance_for(format_name))


@pytest.mark.parametrize("device", backends.DEVICES)
@pytest.mark.parametrize("format_name", ["f32", "q8_0"])
@pytest.mark.parametrize("architecture", CONFIGS)
def test_matches_llama_cpp(random_model, architecture, format_name, device):
    model, tokens = random_model(architecture, format_name), Recording.load(architecture).tokens
    actual = backends.logits(model, tokens, device, "mixed")
    assert_close(actual, oracle.logits(model, tokens), tolerance_for(format_name))


@pytest.mark.parametrize("device", backends.DEVICES)
@pytest.mark.parametrize("schedule", backends.SCHEDULES)
def test_matches_the_recording_of_llama_cpp(random_model, schedule, device):
    model = random_model(record_llama_cpp.ARCHITECTURE, record_llama_cpp.FORMAT)
    actual = backends.logits(model, Recording.load(record_llama_cpp.ARCHITECTURE).tokens, device, schedule)
    assert_close(actual, np.load(record_llama_cpp.PATH), tolerance_for(record_llama_cpp.FORMAT))


# A model without experts: quantising changes the weights, and the recorded text would no longer avoid near ties.
@pytest.mark.parametrize("device", backends.DEVICES)
@pytest.mark.parametrize("main_type", QUANTISED)
def test_matches_llama_cpp_on_its_own_quantisation(random_model, tmp_path, main_type, device):
    model = oracle.quantize(random_model("qwen35", "f32"), tmp_path / "model.gguf", RECIPES.get(main_type, main_type))
    if main_type != "Q2_0":  # which the `gguf` package cannot open
        assert main_type in {tensor.tensor_type.name for tensor in gguf.GGUFReader(model).tensors}
    tokens = Recording.load("qwen35").tokens
    assert_close(backends.logits(model, tokens, device, "mixed"), oracle.logits(model, tokens), BLOCK_WEIGHTS)
