#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "os/file.h"
#include "quant/format.h"

namespace headway::gguf {

/// Where a tensor lies and how it is stored. Its bytes are known to be inside the file.
struct TensorInfo {
  std::string name;
  std::vector<std::int64_t> shape;  // fastest dimension first
  std::uint32_t type_id = 0;
  const os::File* file = nullptr;  // its shard, which the ModelFile owns
  std::uint64_t offset = 0;        // from the start of that file
  std::uint64_t bytes = 0;         // 0 for a type id that we have never heard of

  [[nodiscard]] std::int64_t values() const;

  /// Fails, naming the tensor and its type, if we cannot compute with that type.
  [[nodiscard]] quant::Format format() const;
};

}  // namespace headway::gguf
