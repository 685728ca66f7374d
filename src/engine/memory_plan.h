#pragma once

#include <cstddef>
#include <functional>

#include "engine/options.h"
#include "models/model.h"

namespace headway::engine {

inline constexpr int kMaxUbatch = 16'384;

/// The context of all sequences together that the options ask for. Fails if they are out of range.
int wanted_context(const Options& options, int trained_context);

/// What the model is sized for if all sequences together have `context`.
models::Limits limits_for(const Options& options, int context);

struct Budget {
  size_t free_bytes = 0;  // on the device
  size_t free_ram_bytes = 0;
  size_t weight_bytes = 0;  // that the device must hold
  size_t table_bytes = 0;   // that RAM must hold
  bool on_host = false;
  int context = 0;
  bool context_is_fixed = false;  // by the user
};

/// The context to run with: the wanted one or, unless that is fixed, the largest that fits. `model_bytes` gives the
/// memory besides the weights that a context needs. If nothing fits, the error names a setting that would.
int fit_context(const Budget& budget, const std::function<size_t(int)>& model_bytes);

}  // namespace headway::engine
