#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace headway::gguf {
class Metadata;
}

namespace headway::models {

enum class TensorUse : std::uint8_t {
  matrix,   // multiplied or looked up on the device, in its own format
  experts,  // a stack of such matrices
  floats,   // small; decoded to F32 while loading
  table,    // the PLE table, read by the host; it may have more rows than its shape says
};

struct TensorSpec {
  std::string name;
  std::vector<std::int64_t> shape;  // fastest dimension first
  TensorUse use = TensorUse::matrix;
  bool only_drafts = false;  // a matrix of a draft head that its fill does without
};

/// The tensors of a model with this metadata, in the form that is usual for its architecture, with nothing fused.
/// Those of a draft head come last, if the metadata counts one.
std::vector<TensorSpec> list_tensors(const gguf::Metadata& metadata);

}  // namespace headway::models
