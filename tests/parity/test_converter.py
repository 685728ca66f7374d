"""What the logits do not show of the converter: its options, the vocabulary and its refusals."""

import json
import struct

import gguf
import numpy as np
import pytest

from scripts.convert.checkpoint import Checkpoint, ConversionError
from scripts.convert.writer import convert
from tests.parity import backends
from tests.parity.random_models import BOUNDARY_TOKEN, CONFIGS, recorded_tensors, write_checkpoint

TOKENS = list(range(40))


def checkpoint(folder, architecture, extra_tensors=None, **config):
    tensors = recorded_tensors(architecture) | (extra_tensors or {})
    return write_checkpoint(folder, CONFIGS[architecture] | config, tensors)


def test_shards_hold_the_same_model(random_model, tmp_path):
    whole = random_model("qwen4exp", "q8_0")
    first = convert(whole.parent, tmp_path / "model.gguf", "q8_0", shard_tensors=60)
    assert first.name == "model-00001-of-00003.gguf"
    assert len(list(tmp_path.iterdir())) == 3
    assert np.array_equal(backends.logits(first, TOKENS), backends.logits(whole, TOKENS))


def test_a_cut_model_keeps_the_first_layers(random_model, tmp_path):
    whole = random_model("qwen4exp", "q8_0")
    cut = convert(whole.parent, tmp_path / "model.gguf", "q8_0", layers=3)
    kept = [t.name for t in gguf.GGUFReader(whole).tensors if not t.name.startswith(("blk.3", "blk.4", "blk.5"))]
    assert [tensor.name for tensor in gguf.GGUFReader(cut).tensors] == kept
    assert np.isfinite(backends.logits(cut, TOKENS)).all()


def test_the_vocabulary_is_typed_and_padded(random_model):
    fields = gguf.GGUFReader(random_model("qwen35", "q8_0")).fields
    tokens, types, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges"))
    assert len(tokens) == 288
    assert tokens[256:260] == ["ab", "<|endoftext|>", "<think>", "[PAD259]"]
    assert [gguf.TokenType(kind).name for kind in types[256:260]] == ["NORMAL", "CONTROL", "USER_DEFINED", "UNUSED"]
    assert merges == ["a b"]
    assert fields["tokenizer.ggml.eos_token_id"].contents() == BOUNDARY_TOKEN


@pytest.mark.parametrize(
    ("architecture", "name"), [("llama", "smollm"), ("qwen3", "qwen2"), ("qwen3moe", "qwen2"), ("qwen35", "qwen35")]
)
def test_the_pre_tokenizer_is_named(random_model, architecture, name):
    assert gguf.GGUFReader(random_model(architecture, "q8_0")).fields["tokenizer.ggml.pre"].contents() == name


def test_the_count_of_experts_has_two_spellings(random_model, tmp_path):
    config = dict(CONFIGS["qwen3moe"])
    config["num_local_experts"] = config.pop("num_experts")
    model = convert(write_checkpoint(tmp_path, config, recorded_tensors("qwen3moe")), tmp_path / "model.gguf", "q8_0")
    assert model.read_bytes() == random_model("qwen3moe", "q8_0").read_bytes()


def test_a_multimodal_checkpoint_gives_its_text_model(random_model, tmp_path):
    text = recorded_tensors("qwen35")
    tensors = {f"model.language_model.{name.split('model.')[-1]}": values for name, values in text.items()}
    tensors |= {"model.visual.norm.weight": np.ones(4, np.float32), "mtp.norm.weight": np.ones(4, np.float32)}
    folder = write_checkpoint(tmp_path, {"model_type": "qwen3_5", "text_config": CONFIGS["qwen35"]}, tensors)
    assert convert(folder, tmp_path / "model.gguf", "q8_0").read_bytes() == random_model("qwen35", "q8_0").read_bytes()


def test_bfloat16_is_widened_exactly(tmp_path):
    header = json.dumps({"model.norm.weight": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    (tmp_path / "model.safetensors").write_bytes(
        struct.pack(f"<Q{len(header)}s2H", len(header), header, 0x3FC0, 0xC2F7)
    )
    (tmp_path / "config.json").write_text(json.dumps(CONFIGS["llama"]))
    assert Checkpoint(tmp_path).read("norm.weight").tolist() == [[1.5, -123.5]]


@pytest.mark.parametrize(
    ("architecture", "changes", "layers", "cause"),
    [
        ("llama", {"model_type": "gpt2"}, None, "model type gpt2"),
        ("llama", {"rope_scaling": {"rope_type": "llama3"}}, None, "rope_type is 'llama3'"),
        ("llama", {"num_hidden_layers": 4}, None, "no tensor layers.3"),
        ("llama", {"extra_tensors": {"model.layers.0.mlp.up_proj.bias": np.ones(4, np.float32)}}, None, "up_proj.bias"),
        ("llama", {}, 4, "cannot keep 4 layers of 3"),
        ("qwen3", {"use_sliding_window": True}, None, "use_sliding_window is True"),
        ("qwen3moe", {"norm_topk_prob": False}, None, "norm_topk_prob is False"),
        ("qwen3moe", {"mlp_only_layers": [0]}, None, "mlp_only_layers is"),
        ("qwen3moe", {"decoder_sparse_step": 2}, None, "decoder_sparse_step is 2"),
        ("qwen35", {"layer_types": ["full_attention"] + ["linear_attention"] * 5}, None, "regular interval"),
        ("qwen4exp", {"output_gate_type": "silu"}, None, "output_gate_type is 'silu'"),
        ("qwen4exp", {}, 1, "keep at least 2 layers"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_old_file(tmp_path, architecture, changes, layers, cause):
    output = tmp_path / "model.gguf"
    output.write_text("old")
    with pytest.raises(ConversionError, match=cause):
        convert(checkpoint(tmp_path, architecture, **changes), output, "f32", layers)
    assert output.read_text() == "old"
