#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "quant/format.h"

namespace headway::synth {

struct AttentionGeometry {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int rotated = 0;
};

struct ExpertGeometry {
  int count = 0;
  int used = 0;
  int width = 0;  // of the shared expert too
};

struct DeltaNetGeometry {
  int key_heads = 0;
  int value_heads = 0;
};

struct FlashNextGeometry {
  int mixer_rank = 0;
  int indexer_budget = 0;  // tokens
  int table_width = 0;
  int least_head_rows = 0;  // the heads' sizes are the primes from here up
};

inline constexpr float kGemmaLogitCap = 30;

/// Beside the attention of the sliding layers.
struct GemmaGeometry {
  int window = 0;
  int global_every = 0;
  int global_head_size = 0;
  int caching_layers = 0;  // the later ones share their caches
  int input_width = 0;     // of each layer's part of a row of the table
};

/// How the topic's variance is shared among its five time constants, fastest first.
using TopicShares = std::array<float, 5>;

/// A model as plain numbers.
struct Preset {
  std::string_view name;
  std::string_view architecture;
  int layers = 0;
  int context = 0;
  int width = 0;       // a multiple of 256
  int vocabulary = 0;  // a multiple of 4
  AttentionGeometry attention;
  std::optional<int> feed_forward;
  std::optional<ExpertGeometry> experts;
  std::optional<DeltaNetGeometry> delta_net;
  std::optional<FlashNextGeometry> flash_next;
  std::optional<GemmaGeometry> gemma;
  TopicShares topic_shares{};

  /// The format of a weight matrix. `role` is its name without "blk.N." and ".weight".
  quant::Format (*matrix_format)(std::string_view role, int layer, std::int64_t cols) = nullptr;
  quant::Format embedding_format = quant::Format::q8_0;
  quant::Format gate_format = quant::Format::f32;  // of routers and other matrices with a few rows of gates
  quant::Format table_format = quant::Format::iq4_nl;
  std::optional<std::uint64_t> shard_bytes;  // without it, one file
  bool table_stands_alone = false;           // in the last shard
};

std::span<const Preset> all_presets();

/// Fails, listing the presets, if there is none of that name.
const Preset& find_preset(std::string_view name);

}  // namespace headway::synth
