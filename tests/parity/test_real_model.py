"""Trained weights, whose outliers random ones lack. HEADWAY_REAL_MODEL names a GGUF file with no experts."""

import os
import re
from pathlib import Path

import gguf
import pytest

from scripts.convert.writer import convert
from tests.parity import backends, oracle
from tests.parity.tolerances import (
    TRAINED_BLOCK_WEIGHTS,
    TRAINED_CACHE_DIVERGENCE,
    TRAINED_FLOAT_WEIGHTS,
    assert_close,
    mean_divergence,
)

TEXT = """The first train of the morning leaves the harbour before the shops are open. It follows the river for an
hour, stops at every village, and reaches the city as the schools begin. The drivers know that a train which runs late
picks up more people, and so falls further behind, while the one after it finds the stations empty and catches up. To
keep them apart, the company holds the early train for a minute or two at the bridge. Passengers rarely like this, but
the numbers show that it works: people wait less, more of them find a seat, and the last train of the night comes home
on time. When the line was built, more than a hundred years ago, there were only four trains a day, and nobody had to
think about the gap between them."""


def word_tokens(model):
    """The words and marks of the text that are whole tokens, which needs no tokenizer."""
    vocabulary = gguf.GGUFReader(model).fields["tokenizer.ggml.tokens"].contents()
    ids = {piece: index for index, piece in enumerate(vocabulary)}
    pieces = (re.sub(r"\s", "Ġ", piece) for piece in re.findall(r"\s?\w+|\S", TEXT))
    tokens = [ids[piece] for piece in pieces if piece in ids]
    assert len(tokens) > 140
    return tokens


@pytest.fixture(scope="module")
def real_model():
    if "HEADWAY_REAL_MODEL" not in os.environ:
        pytest.skip("HEADWAY_REAL_MODEL is not set")
    model = Path(os.environ["HEADWAY_REAL_MODEL"])
    return model, word_tokens(model)


@pytest.fixture(scope="module")
def smollm2():
    """The checkpoint's folder."""
    pytest.importorskip("torch")
    from scripts.convert.hub import checkpoint_folder

    return checkpoint_folder("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.mark.parametrize("schedule", backends.SCHEDULES)
def test_cuda_matches_cpu(real_model, schedule):
    on_gpu = backends.logits(*real_model, "cuda", schedule)
    assert_close(on_gpu, backends.logits(*real_model, "cpu", schedule), TRAINED_BLOCK_WEIGHTS)


@pytest.mark.parametrize("device", backends.DEVICES)
def test_decode_matches_prefill(real_model, device):
    decoded = backends.logits(*real_model, device, "decode")
    assert_close(decoded, backends.logits(*real_model, device, "prefill"), TRAINED_BLOCK_WEIGHTS)


@pytest.mark.parametrize("device", backends.DEVICES)
def test_other_cache_types_stay_near_f16(real_model, device):
    expected = backends.logits(*real_model, device, "mixed")
    for types, limit in TRAINED_CACHE_DIVERGENCE.items():
        divergence = mean_divergence(backends.logits(*real_model, device, "mixed", *types), expected)
        print(f"{types}: divergence {divergence:.4f}; limit {limit}")
        assert 0 < divergence <= limit, types


@pytest.mark.parametrize("device", backends.DEVICES)
def test_matches_llama_cpp(real_model, device):
    assert_close(backends.logits(*real_model, device, "mixed"), oracle.logits(*real_model), TRAINED_BLOCK_WEIGHTS)


@pytest.mark.parametrize("device", backends.DEVICES)
@pytest.mark.parametrize(
    ("format_name", "tolerance"), [("f16", TRAINED_FLOAT_WEIGHTS), ("q8_0", TRAINED_BLOCK_WEIGHTS)]
)
def test_smollm2_matches_transformers(smollm2, tmp_path, format_name, tolerance, device):
    from tests.parity.record import load_model, logits_of

    model = convert(smollm2, tmp_path / "model.gguf", format_name)
    tokens = word_tokens(model)
    assert_close(backends.logits(model, tokens, device, "mixed"), logits_of(load_model(smollm2), tokens), tolerance)
