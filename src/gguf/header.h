#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor_info.h"
#include "os/file.h"

namespace headway::gguf {

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr std::uint32_t kVersion = 3;

/// All of one file but the tensors' bytes.
struct Header {
  Metadata metadata;
  std::vector<TensorInfo> tensors;
};

/// Fails, naming the file and the fault, unless the header is sound and each tensor has its own bytes in the file.
Header read_header(const os::File& file);

/// Tensors start at multiples of this many bytes.
std::uint64_t alignment_of(const Metadata& metadata);

}  // namespace headway::gguf
