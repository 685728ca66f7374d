#pragma once

#include <optional>

#include "gguf/tensor_info.h"
#include "models/load_mode.h"
#include "models/load_progress.h"
#include "os/memory.h"
#include "tables/table.h"

namespace headway::models {

/// The PLE table, kept on the host as the load mode and the lazy mode ask.
class PleTable {
 public:
  /// Loads nothing yet.
  PleTable(const gguf::TensorInfo& tensor, LoadMode load_mode, LazyMode lazy_mode);

  [[nodiscard]] size_t bytes() const { return tensor_.bytes; }
  [[nodiscard]] bool is_lazy() const { return lazy_; }
  /// What `load` reads.
  [[nodiscard]] size_t file_bytes() const { return lazy_ ? 0 : tensor_.bytes; }
  /// RAM that the system cannot take back.
  [[nodiscard]] size_t held_bytes() const { return mode_ == LoadMode::mmap ? 0 : file_bytes(); }

  void load(bool prefetch, int threads, LoadMeter& meter);
  [[nodiscard]] const tables::Table& table() const { return *table_; }

 private:
  const gguf::TensorInfo& tensor_;
  LoadMode mode_;
  bool lazy_;
  std::optional<os::HugeMemory> copy_;
  std::optional<os::Mapping> mapping_;
  std::optional<tables::Table> table_;
};

}  // namespace headway::models
