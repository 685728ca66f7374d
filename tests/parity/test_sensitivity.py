"""The random models show faults: each one planted here takes the logits past the widest of their tolerances."""

import re

import numpy as np
import pytest

from scripts.convert import tensors as conversion
from scripts.convert.writer import convert
from tests.parity import backends
from tests.parity.random_models import CONFIGS, Recording, recorded_tensors, write_checkpoint
from tests.parity.tolerances import BLOCK_WEIGHTS, position_errors

BLOCK_OUTPUT = re.compile(
    r"(o_proj|out_proj|mlp\.down_proj|shared_expert\.down_proj|value_proj|per_layer_projection)\.weight$|experts\.down_proj$"
)


def worst_error(folder, architecture, tensors, **config):
    recording = Recording.load(architecture)
    model = convert(write_checkpoint(folder, CONFIGS[architecture] | config, tensors), folder / "model.gguf", "f32")
    return position_errors(backends.logits(model, recording.tokens), recording.logits).max()


@pytest.mark.parametrize("architecture", ["llama", "qwen35", "qwen35moe", "qwen4exp"])  # those that are reordered
def test_the_checkpoints_own_head_order_shows(tmp_path, monkeypatch, architecture):
    monkeypatch.setattr(conversion, "transpose_groups", lambda values, *_: values)
    assert worst_error(tmp_path, architecture, recorded_tensors(architecture)) > BLOCK_WEIGHTS


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3moe"])
@pytest.mark.parametrize("norm", ["q_norm", "k_norm"])
def test_a_head_norm_without_its_weight_shows(tmp_path, architecture, norm):
    tensors = recorded_tensors(architecture)
    ones = {name: np.ones_like(values) for name, values in tensors.items() if norm in name}
    assert worst_error(tmp_path, architecture, tensors | ones) > BLOCK_WEIGHTS


@pytest.mark.parametrize(
    "config",
    [
        pytest.param({"indexer_budget": 512}, id="dense attention"),
        pytest.param({"indexer_budget": 20}, id="one block too many"),
        pytest.param({"num_experts_per_tok": 3}, id="one expert too many"),
        pytest.param({"eos_token_id": 287}, id="another boundary token"),
        pytest.param({"rope_parameters": CONFIGS["qwen4exp"]["rope_parameters"] | {"rope_theta": 2e4}}, id="rope base"),
    ],
)
def test_a_wrong_setting_shows(tmp_path, config):
    assert worst_error(tmp_path, "qwen4exp", recorded_tensors("qwen4exp"), **config) > BLOCK_WEIGHTS


@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        pytest.param("gemma4", {"sliding_window": 25}, id="one position too many"),
        pytest.param("gemma4", {"final_logit_softcapping": None}, id="no cap"),
        pytest.param("gemma4moe", {"top_k_experts": 3}, id="one expert too many"),
    ],
)
def test_a_wrong_setting_of_gemma_shows(tmp_path, architecture, config):
    assert worst_error(tmp_path, architecture, recorded_tensors(architecture), **config) > BLOCK_WEIGHTS


@pytest.mark.parametrize(
    ("architecture", "part"),
    [("gemma4", "layer_scalar"), ("gemma4", "embed_tokens_per_layer"), ("gemma4moe", "per_expert_scale")],
)
def test_a_part_of_gemma_without_its_values_shows(tmp_path, architecture, part):
    tensors = recorded_tensors(architecture)
    flat = {name: np.full_like(values, values.mean().round()) for name, values in tensors.items() if part in name}
    assert worst_error(tmp_path, architecture, tensors | flat) > BLOCK_WEIGHTS


@pytest.mark.parametrize("architecture", CONFIGS)
def test_a_missing_block_shows_in_every_layer(tmp_path, architecture):
    tensors = recorded_tensors(architecture)
    outputs = list(filter(BLOCK_OUTPUT.search, tensors))
    assert len(outputs) >= 2 * CONFIGS[architecture]["num_hidden_layers"]
    for name in outputs:
        assert worst_error(tmp_path, architecture, tensors | {name: 0 * tensors[name]}) > BLOCK_WEIGHTS, name
