// Qwen3.8-Flash-Next: Qwen3.5's blocks over several residual streams, with sparse attention and a table of n-grams.

#include <fmt/core.h>

#include <algorithm>

#include "models/architectures.h"
#include "models/blocks.h"

namespace headway::models {
namespace {

/// The ends of a block, by way of the mixer `name`. The last mixer feeds the output, so it has no weights for the way
/// back.
Ends mix(Builder& builder, const std::string& name, ops::Residual residual, bool feeds_block = true) {
  const int all = residual.streams * builder.width;
  const int rank = builder.keys.count("hyper_connection.low_rank");
  const ops::Mix op{.residual = residual.values,
                    .streams = residual.streams,
                    .width = builder.width,
                    .norm = builder.norm(name + "_norm", all, builder.width),
                    .down = builder.matrix(name + "_down", all, rank),
                    .up = builder.matrix(name + "_up", rank, all),
                    .inject = feeds_block ? builder.matrix(name + "_inject", all, residual.streams) : ops::Matrix{},
                    .out = builder.temporary(builder.width),
                    .stream_weights = builder.temporary(residual.streams)};
  for (const int unit : {128, quant::block_values(op.down.format), quant::block_values(op.inject.format)}) {
    if (builder.width % unit != 0) builder.keys.refuse("embedding_length", fmt::format("a multiple of {}", unit));
  }
  builder.add(op);
  residual.weights = op.stream_weights;
  return {{op.out, builder.width}, residual};
}

void inject_ple(Builder& builder, const ops::Residual& residual) {
  const Keys& keys = builder.keys;
  const int ngram = keys.count("ple.ngram_size", kMaxNgram);
  const int heads = (ngram - 1) * keys.count("ple.heads_per_ngram", 64);
  tables::NgramConstants constants{.multipliers = keys.array<std::uint64_t>("ple.layer_multipliers"),
                                   .head_sizes = keys.array<std::uint64_t>("ple.head_vocab_sizes"),
                                   .head_offsets = keys.array<std::uint64_t>("ple.head_offsets"),
                                   .boundary = keys.get<Token>("ple.eos_token_id")};
  if (std::ssize(constants.multipliers) != ngram) keys.refuse("ple.layer_multipliers", "as many as the n-gram size");
  if (std::ssize(constants.head_sizes) != heads) keys.refuse("ple.head_vocab_sizes", "one for each head");
  keys.require("ple.conv_kernel", ops::kConvTaps);
  builder.require_normed_width();

  const int cols = keys.count("embedding_length_per_layer_input");
  const int all = residual.streams * builder.width;
  const ops::Input rows{builder.embed_ple(tables::NgramHasher(std::move(constants)), cols), heads * cols};
  const ops::Projection key{builder.matrix("ple_key", rows.width, all), builder.temporary(all)};
  const ops::Projection value{builder.matrix("ple_value", rows.width, builder.width), builder.temporary(builder.width)};
  builder.add(ops::Project{rows, {key, value}});
  builder.add(ops::InjectPle{.key = key.out,
                             .value = value.out,
                             .key_norm = builder.norm("ple_norm_key", all, builder.width),
                             .query_norm = builder.norm("ple_norm_query", all, builder.width),
                             .conv_norm = builder.norm("ple_norm_conv", all, builder.width),
                             .conv = builder.floats("ple_conv1d", {ops::kConvTaps, all}),
                             .dilation = ngram,
                             .history = builder.history((ops::kConvTaps - 1) * ngram, all),
                             .residual = residual});
  builder.end_block();
}

/// A sidecar's metadata describes the model without its table.
std::optional<int> ple_layer(const Builder& builder) {
  const Keys& keys = builder.keys;
  if (keys.contains("nextn_predict_layers") && !keys.contains("ple.layers")) return std::nullopt;
  const auto layers = keys.array<int>("ple.layers");
  if (layers.size() != 1 || layers[0] < 0 || layers[0] >= builder.layers) {
    keys.refuse("ple.layers", "one of the model's layers");
  }
  return layers[0];
}

/// The attention of `layer`, as `keys` describe it.
AttentionKind attention_kind(const Keys& keys, int layer, const ops::Rope& rope) {
  const auto block_sizes = keys.array<int>("attention.compress_ratios");
  if (std::ssize(block_sizes) <= layer ||
      std::ranges::any_of(block_sizes, [](int size) { return size != 0 && size != ops::kIndexerBlock; })) {
    keys.refuse("attention.compress_ratios", "0 or 4 for each layer");
  }
  return {.rope = rope, .gated = true, .head_norms = true, .sparse = block_sizes[layer] != 0};
}

void draft_head(Builder& builder, const ops::Rope& rope) {
  const ops::Residual residual = builder.begin_draft_head();
  const AttentionKind kind = attention_kind(Keys(builder.draft_head->metadata), builder.layers, rope);
  // A head that attends densely has these all the same.
  for (const char* name : {"indexer.q_proj", "indexer.k_proj", "indexer.q_norm", "indexer.k_norm"})
    builder.ignore(name);
  attention(builder, mix(builder, "hc_attn", residual), kind);
  mixture_of_experts(builder, mix(builder, "hc_ffn", residual));
  builder.end_draft_head(mix(builder, "nextn.hc_head", residual, /*feeds_block=*/false).input);
}

}  // namespace

Model flash_next(Builder& builder) {
  const Keys& keys = builder.keys;
  const std::optional<int> layer_with_ple = ple_layer(builder);
  const ops::Rope rope = make_rope(builder);

  const ops::Residual residual = builder.embed_tokens(keys.count("hyper_connection.count", ops::kMaxStreams));
  for (int layer = 0; layer < builder.layers; ++layer) {
    builder.begin_layer(layer);
    if (layer == layer_with_ple) inject_ple(builder, residual);
    const Ends ends = mix(builder, "hc_attn", residual);
    if (is_attention_layer(builder, layer)) {
      attention(builder, ends, attention_kind(keys, layer, rope));
    } else {
      delta_net(builder, ends, ops::Activation::sigmoid);
    }
    mixture_of_experts(builder, mix(builder, "hc_ffn", residual));
  }
  builder.begin_head();
  builder.project_output(mix(builder, "output_hc", residual, /*feeds_block=*/false).input);
  if (builder.draft_head) draft_head(builder, rope);
  return builder.finish();
}

}  // namespace headway::models
