#include "gguf/tensor_info.h"

#include <functional>
#include <numeric>

#include "base/error.h"

namespace headway::gguf {

std::int64_t TensorInfo::values() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

quant::Format TensorInfo::format() const {
  if (const auto format = quant::format_from_id(type_id)) return *format;
  std::string supported;
  for (const quant::Format format : quant::all_formats()) {
    supported += (supported.empty() ? "" : ", ") + quant::name(format);
  }
  fail("tensor {} is stored as {}, which Headway does not support; choose a file that uses only {}", name,
       quant::type_name(type_id), supported);
}

}  // namespace headway::gguf
