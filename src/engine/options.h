#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "models/load_mode.h"
#include "ops/kv_cache.h"

namespace headway::engine {

struct DeviceChoice {
  enum class Kind : std::uint8_t { automatic, cpu, cuda };
  Kind kind = Kind::automatic;  // the first card if it can be used, else the CPU
  int index = 0;
};

inline constexpr int kMaxSequences = 256;

inline constexpr int kMaxDrafts = 7;

/// Guessing several tokens with the model's MTP head, and checking them in one step.
struct Drafting {
  bool is_on = false;
  std::optional<std::filesystem::path> file;  // a sidecar; without one, the head is in the model's own file
  int most = 3;                               // drafts in a step; cut to kMaxDrafts
  int least = 0;                              // fewer than this are not worth checking
  std::optional<float> least_probability;     // drafts end before the first that the head rates lower
  bool norms_streams_apart = false;           // whether Flash Next's head norms each stream of its input on its own
  bool adapts = true;                         // whether the length follows acceptance and cost, or is always `most`

  /// While an expert cache has the head's memory.
  [[nodiscard]] int most_when_cramped() const { return adapts ? least : most; }
};

struct Options {
  DeviceChoice device;
  std::optional<int> threads;  // default: one for each core that we may use
  std::optional<int> context;  // default: the model's own, or less if memory is short
  int sequences = 1;           // requests that run at once
  bool unified_cache = false;  // whether each of them may use the whole context, or has an equal share
  int ubatch = 512;            // the most rows in one pass
  ops::CacheFormats cache_formats;
  models::LoadMode load_mode = models::LoadMode::mmap;
  models::LazyMode lazy_mode = models::LazyMode::automatic;
  std::optional<size_t> vram_limit;  // bytes, with the CUDA context
  size_t vram_margin = 0;            // that stays free
  // With neither of these, experts that do not fit get a cache in the memory that is left.
  std::optional<int> expert_cache_per_layer;
  std::optional<size_t> expert_cache_bytes;
  std::optional<size_t> pinned_expert_bytes;  // default: all, if RAM holds them
  std::optional<double> cpu_miss_share;       // of the bytes; default: measured
  bool caches_experts_on_cpu = false;  // of no use to a user; it lets the tests run all of the cache without a GPU
  size_t cache_ram_bytes = size_t{8} << 30;          // for checkpoints and idle conversations
  int checkpoints = 32;                              // the most for one sequence
  int checkpoint_step = 8192;                        // between those that no mark asks for
  std::chrono::milliseconds read_patience{30'000};   // after which a read of the model counts as hung
  std::chrono::milliseconds pass_patience{300'000};  // the same for a pass, whose weights may lie on a slow disk
  bool ple_prefetch = false;
  bool decode_overlap = false;
  bool boundary_overlap = false;
  Drafting drafting;
};

}  // namespace headway::engine
