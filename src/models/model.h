#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "models/tensor_list.h"
#include "ops/ops.h"
#include "tables/ngram_hasher.h"

namespace headway::models {

/// What a model's memory is sized for.
struct Limits {
  int context = 0;  // of one sequence
  int rows = 0;     // in the longest pass; at least ops::kMaxStepRows
  int sequences = 1;
  bool shared_pages = false;  // whether the sequences together have one context's pages, or each has as many
  ops::CacheFormats cache_formats;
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

/// Something that each page has a piece of, such as one head's keys.
struct PagedArray {
  std::byte* first = nullptr;
  size_t page_bytes = 0;
};

/// Something that each sequence keeps of its latest positions. Position p lies in slot p mod `slots`.
struct Ring {
  std::byte* first = nullptr;  // [sequences][slots][slot_bytes]
  size_t slot_bytes = 0;
  int slots = 0;
  std::optional<int> reach;  // the positions that later ones need; without it, those that are not committed
};

/// The most rows of a draft pass: each is a sequence with at least two rows in the step.
inline constexpr int kMaxDraftRows = ops::kMaxStepRows / 2;

/// Where the rough copy of an output matrix goes; see models/sketch.h.
struct Sketch {
  std::string tensor;
  std::byte* place = nullptr;
  size_t bytes = 0;
};

/// A layer that guesses the token after the next. At each position it takes that position's token, and the model's last
/// residual at the position before. All its activations are temporary.
struct DraftHead {
  struct Stages {
    std::vector<ops::Op> layer;  // from `residual` to `logits`, for at most kMaxDraftRows rows
    std::vector<ops::Op> fill;   // as much of the layer as leaves its state
  };

  ops::Join join;      // over the rows of the model's residual
  ops::Project merge;  // from the join to `residual`, with a row for each stream
  ops::Residual residual;
  Stages roomy;
  Stages cramped;       // while an expert cache has the head's memory
  ops::Norm last_norm;  // that its residual takes before it stands in for the model's
  float* logits = nullptr;
  std::optional<Sketch> sketch;  // with one, most of a roomy head's logits are −∞

  [[nodiscard]] const Stages& stages(bool is_cramped) const { return is_cramped ? cramped : roomy; }
};

/// A forward pass, as ops that are bound to their weights and memory. The same ops serve any number of rows, prefill
/// and decode, and both backends.
struct Model {
  std::vector<ops::Op> body;         // from `texts` to `residual`
  std::vector<ops::Op> head;         // from the first rows of `residual`, at most kMaxStepRows, to `logits`
  std::vector<size_t> layer_starts;  // in the body; no temporary memory is in use there

  ops::Residual residual;
  float* logits = nullptr;
  std::optional<PleInput> ple;
  std::optional<DraftHead> draft;
  std::int32_t* cursors = nullptr;  // [sequences], with a draft head
  std::vector<Constant> constants;

  // What the host keeps up to date for each sequence.
  ops::Texts texts;
  ops::Sampler* samplers = nullptr;
  ops::Scored* biases = nullptr;       // [sequences][vocabulary]
  std::int32_t* page_table = nullptr;  // that of `pages`, if they are shared
  ops::Pages pages;
  std::vector<PagedArray> paged;  // all that lies in `pages`
  std::vector<Ring> rings;        // all else that passes leave for later ones

  int layers = 0;
  int stateful_layers = 0;  // a pass whose logits are not wanted may end after these
  int vocabulary = 0;
  bool recurrent = false;                        // whether it has state that cannot be cut back to an earlier position
  int rewind = std::numeric_limits<int>::max();  // how far its caches can be, from the furthest position kept

  [[nodiscard]] size_t sketch_bytes() const { return draft && draft->sketch ? draft->sketch->bytes : 0; }
  [[nodiscard]] size_t draft_head_bytes() const { return draft_cache_bytes + sketch_bytes(); }

  size_t lasting_bytes = 0;      // caches and state
  size_t draft_cache_bytes = 0;  // besides those
  size_t carried_bytes = 0;      // the residual, and whatever else goes from layer to layer
  size_t temporary_bytes = 0;    // activations, which every block uses anew
};

}  // namespace headway::models
