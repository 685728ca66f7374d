#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "engine/options.h"
#include "models/model.h"

namespace headway::engine {

inline constexpr int kMaxUbatch = 16'384;

/// Left free on the device, for graphs, the driver's own needs and the rounding of allocations.
inline constexpr size_t kHeadroomBytes = size_t{128} << 20;

/// The context of all sequences together that the options ask for. Fails if they are out of range.
int wanted_context(const Options& options, int trained_context);

/// What the model is sized for if all sequences together have `context`.
models::Limits limits_for(const Options& options, int context);

/// What it takes to keep the routed experts in RAM, behind a cache.
struct CacheOffer {
  int experts = 0;          // in a layer
  size_t expert_bytes = 0;  // of the weights
  /// Of the weights that the device then holds, given whether the experts exceed RAM.
  std::function<size_t(bool)> dense_bytes;
  bool can_map = false;  // whether experts may stay in their file
  std::optional<size_t> pinned_limit;
  // For a number of experts a layer: the memory of the cache in all, and that of its slots alone.
  std::function<size_t(double)> bytes;
  std::function<size_t(int)> slot_bytes;
  std::optional<int> wanted_per_layer;
  std::optional<size_t> wanted_bytes;
};

struct Budget {
  size_t free_bytes = 0;      // on the device, before it was opened
  size_t overhead_bytes = 0;  // what opening it took
  size_t free_ram_bytes = 0;
  size_t weight_bytes = 0;  // that the device must hold if there is no cache
  size_t table_bytes = 0;   // that RAM must hold
  bool on_host = false;
  bool has_draft_head = false;
  int context = 0;
  bool context_is_fixed = false;  // by the user
  /// The memory besides the weights that a context needs.
  std::function<size_t(int)> model_bytes;
  std::optional<CacheOffer> cache;
};

struct MemoryPlan {
  int context = 0;
  std::optional<double> cached_per_layer;  // none if the experts lie with the other weights
  bool experts_exceed_ram = false;
};

/// A context that is not fixed shrinks to fit. Experts go behind a cache if the user asks for one, or if they cannot
/// fit otherwise. If nothing fits, the error names a setting that would.
MemoryPlan plan_memory(const Budget& budget);

}  // namespace headway::engine
