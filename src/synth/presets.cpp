#include "synth/presets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "synth/synth.h"

namespace headway::synth {
namespace {

using quant::Format;

/// Unsloth's UD-Q4_K_XL.
Format flash_next_q4_format(std::string_view role, int layer, std::int64_t /*cols*/) {
  constexpr std::array kLayersWithQ8Down{2, 4, 30, 46, 47};
  if (role == "ffn_gate_exps" || role == "ffn_up_exps") return layer == 2 ? Format::q5_k : Format::q4_k;
  if (role == "ffn_down_exps" && !std::ranges::binary_search(kLayersWithQ8Down, layer)) return Format::q5_1;
  return Format::q8_0;
}

/// ISTA-DASLab's GSQ-RCO IQ3_S. The formats, how many layers' experts have each, and the sizes are as published. Which
/// layer or dense matrix has which is our own choice.
Format flash_next_iq3_format(std::string_view role, int layer, std::int64_t /*cols*/) {
  const int turn = layer * 13 % 48;  // so that a few layers already have several formats
  if (role == "ffn_gate_exps" || role == "ffn_up_exps") {
    if (turn < 20) return Format::iq2_s;
    if (turn < 37) return Format::iq3_xxs;
    return turn < 47 ? Format::iq3_s : Format::iq4_xs;
  }
  if (role == "ffn_down_exps") return turn < 9 ? Format::q2_0 : Format::iq4_nl;
  if (role == "ffn_down_shexp") return Format::iq4_nl;
  if (role.starts_with("hc_") || role.starts_with("output_hc_")) return Format::bf16;
  if (role == "attn_gate") return layer % 2 == 0 ? Format::q4_k : Format::iq4_xs;
  if (role == "attn_q" || role.ends_with("_shexp")) return Format::q5_k;
  if (role == "attn_k" || role == "attn_v" || role.starts_with("ple_")) return Format::q8_0;
  return Format::q6_k;
}

Format qwen35_35b_format(std::string_view role, int /*layer*/, std::int64_t /*cols*/) {
  if (role == "output") return Format::q6_k;
  return role.ends_with("_exps") ? Format::q4_k : Format::q8_0;
}

Format gemma4_e4b_format(std::string_view role, int /*layer*/, std::int64_t /*cols*/) {
  return role == "per_layer_model_proj" ? Format::bf16 : Format::q4_k;
}

/// Spreads every block format over the matrices. As in published files, a layer's gate and up experts share theirs.
Format mixed_format(std::string_view role, int layer, std::int64_t cols) {
  if (role == "output") return Format::q6_k;
  if (role == "ffn_up_exps") role = "ffn_gate_exps";
  std::vector<Format> fitting;
  std::ranges::copy_if(quant::all_formats(), std::back_inserter(fitting), [&](Format format) {
    return !quant::is_float(format) && cols % quant::block_values(format) == 0;
  });
  return fitting.at(std::accumulate(role.begin(), role.end(), 3 * layer) % fitting.size());
}

// Fitted so that an expert cache misses as often as it does on real text.
constexpr TopicShares kFlashNextShares{0.06F, 0.37F, 0.12F, 0.02F, 0.43F};
constexpr TopicShares kQwen35Shares{0.08F, 0.40F, 0.12F, 0.14F, 0.26F};

constexpr Preset kFlashNextQ4{
    .name = "flash-next-q4",
    .architecture = "qwen4exp",
    .layers = 48,
    .context = 262'144,
    .width = 2560,
    .vocabulary = 248'320,
    .attention = {.heads = 24, .kv_heads = 2, .head_size = 256, .rotated = 64},
    .experts = ExpertGeometry{.count = 512, .used = 10, .width = 640},
    .delta_net = DeltaNetGeometry{.key_heads = 16, .value_heads = 48},
    .flash_next =
        FlashNextGeometry{.mixer_rank = 320, .indexer_budget = 2048, .table_width = 160, .least_head_rows = 20'000'000},
    .topic_shares = kFlashNextShares,
    .matrix_format = flash_next_q4_format,
    .shard_bytes = 11'000'000'000,  // writes to one file take turns, so several files fill faster
    .table_stands_alone = true,
};

constexpr Preset kFlashNextIq3 = [] {
  Preset preset = kFlashNextQ4;
  preset.name = "flash-next-iq3";
  preset.matrix_format = flash_next_iq3_format;
  preset.embedding_format = Format::iq4_xs;
  preset.gate_format = Format::bf16;
  return preset;
}();

constexpr Preset kQwen35{
    .name = "qwen35-35b",
    .architecture = "qwen35moe",
    .layers = 40,
    .context = 262'144,
    .width = 2048,
    .vocabulary = 248'320,
    .attention = {.heads = 16, .kv_heads = 2, .head_size = 256, .rotated = 64},
    .experts = ExpertGeometry{.count = 256, .used = 8, .width = 512},
    .delta_net = DeltaNetGeometry{.key_heads = 16, .value_heads = 32},
    .topic_shares = kQwen35Shares,
    .matrix_format = qwen35_35b_format,
};

constexpr Preset kGemma4E4b{
    .name = "gemma4-e4b",
    .architecture = "gemma4",
    .layers = 42,
    .context = 131'072,
    .width = 2560,
    .vocabulary = 262'144,
    .attention = {.heads = 8, .kv_heads = 2, .head_size = 256, .rotated = 256},
    .feed_forward = 10'240,
    .gemma =
        GemmaGeometry{
            .window = 512, .global_every = 6, .global_head_size = 512, .caching_layers = 24, .input_width = 256},
    .matrix_format = gemma4_e4b_format,
    .embedding_format = Format::q6_k,
    .table_format = Format::q8_0,
};

Preset tiny(std::string_view name, std::string_view architecture) {
  Preset preset{
      .name = name,
      .architecture = architecture,
      .layers = 4,
      .context = 4096,
      .width = 256,
      .vocabulary = 1024,
      .attention = {.heads = 4, .kv_heads = 2, .head_size = 64, .rotated = architecture == "llama" ? 64 : 32},
      .topic_shares = kFlashNextShares,
      .matrix_format = mixed_format,
  };
  if (architecture == "llama" || architecture == "qwen35") {
    preset.feed_forward = 512;
  } else {
    preset.experts = ExpertGeometry{.count = 16, .used = 4, .width = 64};
  }
  if (architecture != "llama") preset.delta_net = DeltaNetGeometry{.key_heads = 2, .value_heads = 6};
  if (architecture == "qwen4exp") {
    preset.flash_next = {{.mixer_rank = 64, .indexer_budget = 32, .table_width = 32, .least_head_rows = 5000}};
    preset.shard_bytes = 5'000'000;
  }
  if (architecture == "qwen35moe") {
    preset.embedding_format = kFlashNextIq3.embedding_format;
    preset.gate_format = kFlashNextIq3.gate_format;
  }
  return preset;
}

Preset tiny_gemma() {
  Preset preset = tiny("tiny-gemma4", "llama");
  preset.architecture = "gemma4";
  preset.layers = 6;
  preset.gemma = {{.window = 48, .global_every = 2, .global_head_size = 128, .caching_layers = 4, .input_width = 64}};
  return preset;
}

}  // namespace

std::span<const Preset> all_presets() {
  static const std::array presets{kFlashNextIq3,
                                  kFlashNextQ4,
                                  kQwen35,
                                  kGemma4E4b,
                                  tiny("tiny", "qwen4exp"),
                                  tiny("tiny-qwen35", "qwen35"),
                                  tiny("tiny-qwen35moe", "qwen35moe"),
                                  tiny("tiny-llama", "llama"),
                                  tiny_gemma()};
  return presets;
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : all_presets()) names.emplace_back(preset.name);
  return names;
}

const Preset& find_preset(std::string_view name) {
  const auto presets = all_presets();
  const auto found = std::ranges::find(presets, name, &Preset::name);
  if (found == presets.end()) fail("there is no preset '{}'; choose from {}", name, fmt::join(preset_names(), ", "));
  return *found;
}

}  // namespace headway::synth
