#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "models/tensor_list.h"
#include "ops/ops.h"
#include "tables/ngram_hasher.h"

namespace headway::models {

/// What a model's memory is sized for.
struct Limits {
  int context = 0;
  int rows = 0;  // in one pass; at least ops::kMaxStepRows
};

/// The most tokens that one row of the PLE table depends on.
inline constexpr int kMaxNgram = 8;

/// The rows of the PLE table, which the host must supply for each token.
struct PleInput {
  TensorSpec table;
  tables::NgramHasher hasher;
  size_t token_bytes = 0;     // of one token's rows, as they are in the file
  std::byte* rows = nullptr;  // where on the device they go
  size_t needed_by = 0;       // the first op of the body that reads them
};

/// Values that the host works out once and copies to the device.
struct Constant {
  float* place = nullptr;
  std::vector<float> values;
};

/// A forward pass, as ops that are bound to their weights and memory. The same ops serve any number of rows, prefill
/// and decode, and both backends.
struct Model {
  std::vector<ops::Op> body;  // from `tokens` to `residual`
  std::vector<ops::Op> head;  // from the first rows of `residual`, at most kMaxStepRows, to `logits`

  Token* tokens = nullptr;
  ops::Residual residual;
  float* logits = nullptr;
  std::optional<PleInput> ple;
  std::vector<Constant> constants;

  int layers = 0;
  int vocabulary = 0;
  bool recurrent = false;  // whether it has state that cannot be cut back to an earlier position

  size_t lasting_bytes = 0;    // caches, state and the residual
  size_t temporary_bytes = 0;  // activations, which every block uses anew
};

}  // namespace headway::models
