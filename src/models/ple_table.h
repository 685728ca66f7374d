#pragma once

#include <optional>

#include "gguf/tensor_info.h"
#include "models/load_mode.h"
#include "os/memory.h"
#include "tables/table.h"

namespace headway::models {

/// The PLE table, kept on the host as the load mode and the lazy mode ask.
class PleTable {
 public:
  PleTable(const gguf::TensorInfo& tensor, LoadMode load_mode, LazyMode lazy_mode, bool prefetch, int threads);

  [[nodiscard]] const tables::Table& table() const { return *table_; }

 private:
  std::optional<os::HugeMemory> copy_;
  std::optional<os::Mapping> mapping_;
  std::unique_ptr<tables::Table> table_;
};

}  // namespace headway::models
