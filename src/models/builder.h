#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/files.h"
#include "models/keys.h"
#include "models/model.h"

namespace headway::experts {
class Cache;
}

namespace headway::models {

/// Answers a model's requests for tensors: with loaded weights, or by only noting and checking them.
class TensorSource {
 public:
  struct Stored {
    const std::byte* data;
    quant::Format format;
  };

  virtual ~TensorSource() = default;
  /// Whether a tensor that files may leave out is there. `usual` is the answer when there is no file.
  [[nodiscard]] virtual bool has(const std::string& name, bool usual) const = 0;
  virtual Stored get(const TensorSpec& spec) = 0;
  /// A small tensor's values, for the host.
  virtual std::vector<float> read(const TensorSpec& spec) = 0;
  /// A tensor that files may have, but that has no effect.
  virtual void ignore(const std::string& /*name*/) {}
};

/// Where a model's memory begins. Two passes that take turns between layers share all but what they carry.
struct Bases {
  std::byte* lasting = nullptr;
  std::byte* temporary = nullptr;
  std::byte* carried = nullptr;
  int rows = 0;  // that the temporary and the carried memory are for
  std::byte* draft_cache = nullptr;
  std::byte* sketch = nullptr;
  const experts::Cache* expert_cache = nullptr;
};

/// What an architecture is written with. Each tensor and buffer is declared where the forward pass uses it, and nowhere
/// else. The pass is built first to learn what it needs, and then over the loaded weights and allocated memory.
class Builder {
 public:
  Builder(const Keys& keys, TensorSource& source, Limits limits, Bases bases, std::optional<HeadChoice> head);

  const Keys& keys;
  const int width;
  const int layers;  // without a draft head's
  const int context;
  const ops::CacheFormats cache_formats;
  const std::optional<HeadChoice> draft_head;  // if one is wanted

  /// Tensor names from here on are those of `layer`. Without state, it leaves nothing that later positions need.
  void begin_layer(int layer, bool has_state = true);
  [[nodiscard]] int layer() const { return static_cast<int>(model_.layer_starts.size()) - 1; }
  /// Ops from here on belong to the head, and tensor names are global again.
  void begin_head();
  void add(ops::Op op);
  /// Frees the temporary memory.
  void end_block() { temporary_used_ = temporary_kept_; }

  // Tensors. A name gets ".weight" appended, except in `bare_floats` and `host_floats`.
  [[nodiscard]] bool has(std::string_view name, bool usual) const;
  /// Accepts a file with or without a tensor that has no effect.
  void ignore(std::string_view name) { source_.ignore(weight_name(name)); }
  ops::Matrix matrix(std::string_view name, int cols, int rows) { return get_matrix(name, cols, rows, is_past_fill_); }
  /// One that makes attention's queries, which a draft head's fill does without.
  ops::Matrix matrix_for_queries(std::string_view name, int cols, int rows) {
    return get_matrix(name, cols, rows, model_.draft.has_value());
  }
  ops::ExpertMatrices experts(std::string_view name, int cols, int rows, int count);
  const float* floats(std::string_view name, std::vector<std::int64_t> shape);
  const float* bare_floats(std::string_view name, std::vector<std::int64_t> shape);
  std::vector<float> host_floats(std::string_view name, int count);
  /// An RMS norm over each `group` of `length` values.
  ops::Norm norm(std::string_view name, int length, int group);
  /// An RMS norm over each head, with one weight for them all.
  ops::Norm head_norm(std::string_view name, int head_size);
  /// For a model with ops that hold a whole row of the residual.
  void require_normed_width() const;

  // Memory.
  /// The most rows of a pass.
  [[nodiscard]] int rows() const { return rows_; }
  /// `values` for each row of a pass, until the end of the block.
  template <class T = float>
  T* temporary(int values) {
    return reinterpret_cast<T*>(take_temporary(static_cast<size_t>(values) * rows_ * sizeof(T)));
  }
  /// The same for what only attention's queries need, which a draft head's fill does without.
  template <class T = float>
  T* temporary_for_queries(int values) {
    return reinterpret_cast<T*>(
        take_temporary(static_cast<size_t>(values) * (model_.draft ? kMaxDraftRows : rows_) * sizeof(T)));
  }
  /// `values` for each row of a pass, until its end.
  float* carried(int values);
  /// `values` that sum up each sequence.
  float* summary(int values) { return ring(values, 1, 1); }
  /// `values` for each of a sequence's positions that are not committed.
  float* log(int values) { return ring(values, ops::kLogRows, std::nullopt); }
  ops::History history(int reach, int values);
  /// The pages of a cache that holds a whole sequence or, with a `window`, what that and a pass need. Its
  /// arrays come next.
  ops::Pages pages(int window = 0);
  /// `heads` arrays of `page_values` for each page.
  ops::Half* paged_halves(const ops::Pages& pages, int heads, int page_values);
  ops::Cache cache(const ops::Pages& pages, int heads, int head_size, quant::Format format);
  const float* constant(std::vector<float> values);

  /// Starts the pass: each of `streams` streams of the residual is the token's embedding.
  ops::Residual embed_tokens(int streams);
  /// The rows that `hasher` picks from the PLE table, side by side. They are temporary.
  const float* embed_ple(tables::NgramHasher hasher, int cols);
  /// Ends the pass with the output matrix, which may be the embedding.
  void project_output(const ops::Input& input, bool usually_tied = false);

  /// After that, ops belong to the draft head, and tensor names to its layer. Returns the layer's residual.
  ops::Residual begin_draft_head();
  /// Ends the head with its output matrix, which is usually the model's.
  void end_draft_head(const ops::Input& input);

  Model finish() { return std::move(model_); }

 private:
  TensorSource::Stored get(const TensorSpec& spec);
  ops::Matrix get_matrix(std::string_view name, int cols, int rows, bool only_drafts);
  [[nodiscard]] std::string weight_name(std::string_view name) const;
  /// `count` values for each sequence.
  template <class T>
  T* state(size_t count) {
    return reinterpret_cast<T*>(take_lasting(count * limits_.sequences * sizeof(T)));
  }
  float* ring(int values, int slots, std::optional<int> reach);
  std::byte* take_temporary(size_t bytes);
  std::byte* take_lasting(size_t bytes);
  std::byte* take_paged(const ops::Pages& pages, int heads, size_t page_bytes);

  TensorSource& source_;
  Limits limits_;
  Bases bases_;
  int rows_;
  Model model_;
  ops::Matrix embedding_;
  ops::Matrix output_;
  std::string output_name_;
  ops::Norm output_norm_;
  std::string prefix_;
  std::vector<ops::Op>* stages_ = &model_.body;  // that ops are added to
  bool is_past_fill_ = false;                    // of a draft head
  int cached_layers_ = 0;
  int window_ = 0;  // of the pages that were asked for last
  size_t temporary_used_ = 0;
  size_t temporary_kept_ = 0;  // from block to block
};

}  // namespace headway::models
