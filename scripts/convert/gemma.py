"""Gemma 4's keys and tensors, which have little in common with the other architectures'."""

from typing import Any

import numpy as np

from .checkpoint import Checkpoint, Config, require
from .tensors import Module, Tensors, feed_forward

SLIDING, GLOBAL = "sliding_attention", "full_attention"
STOPPED_PAIR = 1e30  # divides the frequency of a pair that does not turn

# GGUF name: module of the layer.
LAYER = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_output": "self_attn.o_proj",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}
WHERE_PRESENT = {
    "attn_k": "self_attn.k_proj",
    "attn_k_norm": "self_attn.k_norm",
    "attn_v": "self_attn.v_proj",
    "inp_gate": "per_layer_input_gate",
    "proj": "per_layer_projection",
    "post_norm": "post_per_layer_input_norm",
    "ffn_gate_inp": "router.proj",
    "pre_ffw_norm_2": "pre_feedforward_layernorm_2",
    "post_ffw_norm_1": "post_feedforward_layernorm_1",
    "post_ffw_norm_2": "post_feedforward_layernorm_2",
}
EXPERTS = {
    "ffn_gate_inp.scale": "router.scale",
    "ffn_gate_up_exps.weight": "experts.gate_up_proj",
    "ffn_down_exps.weight": "experts.down_proj",
    "ffn_down_exps.scale": "router.per_expert_scale",
}


def global_heads(config: Config) -> tuple[int, int]:
    """The size of a global layer's heads, and the number of its KV heads."""
    if "per_layer_config" in config:  # as transformers 5.17 saves them
        own = next(iter(config["per_layer_config"].values()))
        return own["head_dim"], own.get("num_key_value_heads", config["num_key_value_heads"])
    own_count = config.get("attention_k_eq_v") and config.get("num_global_key_value_heads")
    return config["global_head_dim"], own_count or config["num_key_value_heads"]


def once_if_equal(values: list[int]) -> int | list[int]:
    return values[0] if len(set(values)) == 1 else values


def model_keys(config: Config, layers: int) -> dict[str, Any]:
    require("hidden_activation", config.get("hidden_activation", "gelu_pytorch_tanh"), "gelu_pytorch_tanh")
    require("attention in both directions", config.get("use_bidirectional_attention") == "all", False)
    rope = config["rope_parameters"]
    require("the sliding layers' rope_type", rope[SLIDING]["rope_type"], "default")
    require("the global layers' rope_type", rope[GLOBAL]["rope_type"], "proportional")
    slides = [kind == SLIDING for kind in config["layer_types"][:layers]]
    caching = config["num_hidden_layers"] - config.get("num_kv_shared_layers", 0)
    global_size, global_kv_heads = global_heads(config)
    doubled = [config.get("use_double_wide_mlp") and layer >= caching for layer in range(layers)]
    keys = {
        "block_count": layers,
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "embedding_length_per_layer_input": config["hidden_size_per_layer_input"] or 0,
        "feed_forward_length": once_if_equal([config["intermediate_size"] * (2 if wide else 1) for wide in doubled]),
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": once_if_equal(
            [config["num_key_value_heads"] if sliding else global_kv_heads for sliding in slides]
        ),
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.sliding_window": config["sliding_window"],
        "attention.sliding_window_pattern": slides,
        "attention.shared_kv_layers": max(0, layers - caching),
    }
    for suffix, kind, size in (("", GLOBAL, global_size), ("_swa", SLIDING, config["head_dim"])):
        for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
            keys[key + suffix] = size
        keys[f"rope.freq_base{suffix}"] = float(rope[kind]["rope_theta"])
    if config.get("final_logit_softcapping"):
        keys["final_logit_softcapping"] = float(config["final_logit_softcapping"])
    if config.get("enable_moe_block"):
        keys["expert_count"] = config["num_experts"]
        keys["expert_used_count"] = config["top_k_experts"]
        keys["expert_feed_forward_length"] = config["moe_intermediate_size"]
    return keys


def layer_tensors(layer: Module) -> Tensors:
    present = {name: module for name, module in WHERE_PRESENT.items() if layer.has(f"{module}.weight")}
    for name, module in (LAYER | present).items():
        yield f"{name}.weight", layer.weight(module)
    yield from feed_forward(layer.child("mlp"))
    if layer.config.get("enable_moe_block"):
        yield from ((name, layer.read(source)) for name, source in EXPERTS.items())
    yield "layer_output_scale.weight", layer.read("layer_scalar")


def model_tensors(checkpoint: Checkpoint, layers: int) -> Tensors:
    model, config = Module(checkpoint), checkpoint.config
    yield "token_embd.weight", model.weight("embed_tokens")
    pairs = global_heads(config)[0] // 2
    turning = int(pairs * config["rope_parameters"][GLOBAL].get("partial_rotary_factor", 1))
    yield "rope_freqs.weight", np.where(np.arange(pairs) < turning, 1, STOPPED_PAIR).astype(np.float32)
    if width := config["hidden_size_per_layer_input"]:
        yield "per_layer_token_embd.weight", model.weight("embed_tokens_per_layer")[:, : layers * width]
        yield "per_layer_model_proj.weight", model.weight("per_layer_model_projection")[: layers * width]
        yield "per_layer_proj_norm.weight", model.weight("per_layer_projection_norm")
    for index in range(layers):
        yield from ((f"blk.{index}.{name}", values) for name, values in layer_tensors(model.child(f"layers.{index}")))
    yield "output_norm.weight", model.weight("norm")
    if model.has("lm_head.weight"):
        yield "output.weight", model.weight("lm_head")
