#include "reference_cache.h"

#include <bit>
#include <cmath>

#include "quant/half.h"

namespace headway::op_test {

CacheCopy::CacheCopy(const Memory& memory, const ops::Cache& cache, size_t size)
    : format(cache.format), size(size), codes_(memory.read(cache.codes_at(0), cache.code_bytes(size))) {
  if (cache.is_quantised()) scales_ = memory.read(cache.scales, size / ops::kCacheGroup);
}

double CacheCopy::operator[](size_t index) const {
  if (quant::is_float(format)) {
    const auto bits = static_cast<std::uint16_t>(codes_[2 * index] | codes_[2 * index + 1] << 8);
    return format == quant::Format::f16 ? quant::half_to_float(bits) : quant::bfloat_to_float(bits);
  }
  const double scale = quant::half_to_float(scales_[index / 32]);
  if (format == quant::Format::q8_0) return (codes_[index] - 128) * scale;
  const int byte = codes_[index / 16 * 8 + index % 8];
  return ((index % 16 < 8 ? byte & 15 : byte >> 4) - 8) * scale;
}

void change_axes(const ops::Cache& cache, std::span<double> head) {
  if (!cache.is_quantised()) return;
  const std::vector<double> before(head.begin(), head.end());
  for (size_t i = 0; i < head.size(); ++i) {
    double sum = 0;
    for (size_t j = 0; j < head.size(); ++j) sum += std::popcount(i & j) % 2 == 0 ? before[j] : -before[j];
    head[i] = sum / std::sqrt(head.size());
  }
}

}  // namespace headway::op_test
