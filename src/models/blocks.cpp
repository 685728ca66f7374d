#include "models/blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace headway::models {
namespace {

constexpr int kMaxHeads = 512;

void project_out(Builder& builder, std::string_view name, const ops::Input& input, const ops::Residual& residual) {
  builder.add(ops::ProjectAdd{input, builder.matrix(name, input.width, builder.width), residual});
  builder.end_block();
}

/// What each pair's frequency is divided by.
std::vector<float> stretches(Builder& builder, int pairs, bool usually_has_factors) {
  const Keys& keys = builder.keys;
  const std::string scaling = keys.find<std::string>("rope.scaling.type").value_or("linear");
  if (scaling != "none" && scaling != "linear") keys.refuse("rope.scaling.type", "none or linear");
  float stretch = keys.find<float>("rope.scaling.factor").value_or(keys.find<float>("rope.scale_linear").value_or(0));
  if (scaling == "none" || stretch == 0) stretch = 1;

  // Llama 3.1 and later stretch each pair by its own factor. Gemma 4 stops most pairs that way.
  std::vector<float> factors = builder.has("rope_freqs", usually_has_factors)
                                   ? builder.host_floats("rope_freqs.weight", pairs)
                                   : std::vector<float>(pairs, 1);
  for (float& factor : factors) factor *= stretch;
  return factors;
}

ops::SelectBlocks select_blocks(Builder& builder, Projections& project, const ops::Rope& rope) {
  const Keys& keys = builder.keys;
  keys.require("attention.indexer.key_length", ops::kIndexerHead);
  if (2 * rope.pairs > ops::kIndexerHead) keys.refuse("rope.dimension_count", "at most the indexer's key length");
  const int heads = keys.count("attention.indexer.head_count", ops::kMaxIndexerHeads);
  const int budget = keys.count("attention.indexer.top_k");
  if (budget % ops::kIndexerBlock != 0) keys.refuse("attention.indexer.top_k", "a multiple of 4");
  const int keep = budget / ops::kIndexerBlock;
  const ops::Pages pages = builder.pages();
  return {.queries = project.queries("indexer.q_proj", heads * ops::kIndexerHead),
          .keys = project("indexer.k_proj", ops::kIndexerHead),
          .heads = heads,
          .query_norm = builder.head_norm("indexer.q_norm", ops::kIndexerHead),
          .key_norm = builder.head_norm("indexer.k_norm", ops::kIndexerHead),
          .rope = rope,
          .history = builder.history(ops::kIndexerBlock - 1, ops::kIndexerHead),
          .block_keys = builder.paged_halves(pages, 1, ops::kPagePositions / ops::kIndexerBlock * ops::kIndexerHead),
          .pages = pages,
          .context = builder.context,
          .keep = keep,
          .blocks = builder.temporary_for_queries<std::int32_t>(keep)};
}

/// Files hold the experts' gate and up matrices apart, or as one with the gate's rows first.
std::pair<ops::ExpertMatrices, ops::ExpertMatrices> gate_and_up(Builder& builder, int inner, int count) {
  if (!builder.has("ffn_gate_up_exps", false)) {
    return {builder.experts("ffn_gate_exps", builder.width, inner, count),
            builder.experts("ffn_up_exps", builder.width, inner, count)};
  }
  ops::ExpertMatrices gate = builder.experts("ffn_gate_up_exps", builder.width, 2 * inner, count);
  gate.first.rows = inner;
  ops::ExpertMatrices up = gate;
  up.first.data += gate.stride / 2;
  return {gate, up};
}

}  // namespace

Ends pre_norm(Builder& builder, std::string_view norm_name, const ops::Residual& residual) {
  return {{residual.values, builder.width, builder.norm(norm_name, builder.width, builder.width)}, residual};
}

float* Projections::operator()(std::string_view name, int rows) {
  op_.projections.push_back({builder_.matrix(name, op_.input.width, rows), builder_.temporary(rows)});
  return op_.projections.back().out;
}

float* Projections::queries(std::string_view name, int rows) {
  op_.projections.push_back(
      {builder_.matrix_for_queries(name, op_.input.width, rows), builder_.temporary_for_queries(rows)});
  return op_.projections.back().out;
}

int head_size(const Builder& builder, const std::string& suffix) {
  const Keys& keys = builder.keys;
  const std::string key_length = "attention.key_length" + suffix;
  const std::string value_length = "attention.value_length" + suffix;
  const int size = keys.count_or(key_length, builder.width / keys.count("attention.head_count", kMaxHeads));
  if (size != 64 && size != 128 && size != 256 && size != 512) keys.refuse(key_length, "64, 128, 256 or 512");
  if (keys.count_or(value_length, size) != size) keys.refuse(value_length, "the key length");
  return size;
}

ops::Rope make_rope(Builder& builder, const RopeKind& kind) {
  const Keys& keys = builder.keys;
  const int size = head_size(builder, kind.suffix);
  const int pairs = keys.count_or("rope.dimension_count" + kind.suffix, size, size) / 2;
  if (pairs == 0 || pairs % 8 != 0) keys.refuse("rope.dimension_count" + kind.suffix, "a multiple of 16");

  std::vector<float> frequencies =
      kind.suffix.empty() ? stretches(builder, pairs, kind.usually_has_factors) : std::vector<float>(pairs, 1);
  const double base = keys.positive("rope.freq_base" + kind.suffix, 10'000);
  for (int i = 0; i < pairs; ++i) {
    frequencies[i] = static_cast<float>(std::pow(base, -static_cast<double>(i) / pairs) / frequencies[i]);
  }
  return {builder.constant(std::move(frequencies)), pairs, kind.adjacent};
}

bool is_attention_layer(const Builder& builder, int layer) {
  return (layer + 1) % builder.keys.count_or("full_attention_interval", 4) == 0;
}

ops::Attention cached_attention(Builder& builder, int head_size, int window) {
  const Keys& keys = builder.keys;
  const int heads = keys.count("attention.head_count", kMaxHeads);
  const int kv_heads = keys.contains("attention.head_count_kv")
                           ? keys.count_in_layer("attention.head_count_kv", builder.layer(), heads)
                           : heads;
  if (heads % kv_heads != 0 || heads / kv_heads > ops::kMaxHeadsPerKvHead) {
    keys.refuse("attention.head_count", fmt::format("1 to {} times the KV heads", ops::kMaxHeadsPerKvHead));
  }
  const ops::Pages pages = builder.pages(window);
  return {.heads = heads,
          .kv_heads = kv_heads,
          .head_size = head_size,
          .key_cache = builder.cache(pages, kv_heads, head_size, builder.cache_formats.keys),
          .value_cache = builder.cache(pages, kv_heads, head_size, builder.cache_formats.values),
          .pages = pages,
          .context = builder.context,
          .window = window};
}

void attention(Builder& builder, const Ends& ends, const AttentionKind& kind) {
  const int size = head_size(builder);
  ops::Attention attend = cached_attention(builder, size);
  Projections project(builder, ends.input);
  attend.queries = project.queries("attn_q", attend.heads * size * (kind.gated ? 2 : 1));
  attend.keys = project("attn_k", attend.kv_heads * size);
  attend.values = project("attn_v", attend.kv_heads * size);
  attend.gated = kind.gated;
  if (kind.head_norms) {
    attend.query_norm = builder.head_norm("attn_q_norm", size);
    attend.key_norm = builder.head_norm("attn_k_norm", size);
  }
  attend.rope = kind.rope;
  attend.scale = 1 / std::sqrt(static_cast<float>(size));
  attend.out = builder.temporary_for_queries(attend.heads * size);
  const auto select = kind.sparse ? std::optional(select_blocks(builder, project, kind.rope)) : std::nullopt;
  project.add();
  if (select) {
    builder.add(*select);
    attend.blocks = select->blocks;
    attend.keep = select->keep;
  }
  builder.add(attend);
  project_out(builder, "attn_output", {attend.out, attend.heads * size}, ends.residual);
}

void delta_net(Builder& builder, const Ends& ends, ops::Activation output_gate) {
  const Keys& keys = builder.keys;
  ops::DeltaNet op{.key_heads = keys.count("ssm.group_count", kMaxHeads),
                   .value_heads = keys.count("ssm.time_step_rank", kMaxHeads)};
  const int inner = op.value_heads * ops::kDeltaHead;
  if (op.value_heads % op.key_heads != 0) keys.refuse("ssm.time_step_rank", "a multiple of the key heads");
  keys.require("ssm.state_size", ops::kDeltaHead);
  keys.require("ssm.conv_kernel", ops::kConvTaps);
  keys.require("ssm.inner_size", inner);

  Projections project(builder, ends.input);
  op.qkv = project("attn_qkv", op.channels());
  const float* gate = project("attn_gate", inner);
  op.alpha = project("ssm_alpha", op.value_heads);
  op.beta = project("ssm_beta", op.value_heads);
  project.add();

  op.conv = builder.floats("ssm_conv1d", {ops::kConvTaps, op.channels()});
  op.decay = builder.bare_floats("ssm_a", {op.value_heads});
  op.alpha_bias = builder.bare_floats("ssm_dt.bias", {op.value_heads});
  op.history = builder.history(ops::kConvTaps - 1, op.channels());
  op.state = builder.summary(op.state_size());
  op.log = builder.log(op.log_width());
  op.out = builder.temporary(inner);
  builder.add(op);

  const ops::Input gated{op.out, inner, builder.head_norm("ssm_norm", ops::kDeltaHead), gate, output_gate};
  project_out(builder, "ssm_out", gated, ends.residual);
}

ops::Input gated_hidden(Builder& builder, const ops::Input& input, ops::Activation activation) {
  const int inner = builder.keys.count_in_layer("feed_forward_length", builder.layer());
  Projections project(builder, input);
  const float* gate = project("ffn_gate", inner);
  const float* up = project("ffn_up", inner);
  project.add();
  return {.values = up, .width = inner, .gate = gate, .activation = activation};
}

void feed_forward(Builder& builder, const Ends& ends) {
  project_out(builder, "ffn_down", gated_hidden(builder, ends.input, ops::Activation::silu), ends.residual);
}

int expert_count(const Builder& builder) { return builder.keys.count("expert_count", ops::kMaxExperts); }

ops::Experts routed_by(Builder& builder, const Ends& ends, const float* logits) {
  const Keys& keys = builder.keys;
  const int count = expert_count(builder);
  const int used = keys.count("expert_used_count", std::min(count, ops::kMaxExpertsUsed));
  const int inner = keys.count("expert_feed_forward_length");
  const auto [gate, up] = gate_and_up(builder, inner, count);
  return {.input = ends.input,
          .logits = logits,
          .count = count,
          .used = used,
          .gate = gate,
          .up = up,
          .down = builder.experts("ffn_down_exps", inner, builder.width, count),
          .residual = ends.residual};
}

void routed_experts(Builder& builder, const Ends& ends) {
  Projections project(builder, ends.input);
  const float* logits = project("ffn_gate_inp", expert_count(builder));
  project.add();
  builder.add(routed_by(builder, ends, logits));
  builder.end_block();
}

void mixture_of_experts(Builder& builder, const Ends& ends) {
  const int shared_inner = builder.keys.count("expert_shared_feed_forward_length");

  // The shared expert's first half does not depend on the routing, so it goes with the router.
  Projections project(builder, ends.input);
  const float* logits = project("ffn_gate_inp", expert_count(builder));
  const float* shared_logit = project("ffn_gate_inp_shexp", 1);
  const float* shared_gate = project("ffn_gate_shexp", shared_inner);
  const float* shared_up = project("ffn_up_shexp", shared_inner);
  project.add();

  ops::Experts op = routed_by(builder, ends, logits);
  op.shared_down = builder.matrix("ffn_down_shexp", shared_inner, builder.width);
  op.shared_input = {.values = shared_up, .width = shared_inner, .gate = shared_gate};
  op.shared_logit = shared_logit;
  builder.add(op);
  builder.end_block();
}

Model plain_transformer(Builder& builder, const AttentionKind& kind, Block second_block) {
  const ops::Residual residual = builder.embed_tokens(1);
  for (int layer = 0; layer < builder.layers; ++layer) {
    builder.begin_layer(layer);
    attention(builder, pre_norm(builder, "attn_norm", residual), kind);
    second_block(builder, pre_norm(builder, "ffn_norm", residual));
  }
  builder.begin_head();
  builder.project_output(pre_norm(builder, "output_norm", residual).input);
  return builder.finish();
}

}  // namespace headway::models
