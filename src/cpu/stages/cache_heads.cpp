#include "cpu/stages/cache_heads.h"

#include <algorithm>
#include <cmath>

#include "cpu/simd/kernels.h"
#include "quant/half.h"

namespace headway::cpu {
namespace {

void store_group(const ops::Cache& cache, size_t offset, std::span<const float> group) {
  const auto [lowest, highest] = std::ranges::minmax(group);
  ops::Half& stored = cache.scales[offset / ops::kCacheGroup];
  stored = quant::float_to_half(cache.scale_for(lowest, highest));
  const auto code = [&, scale = quant::half_to_float(stored)](int i) { return cache.code_for(group[i], scale); };

  std::uint8_t* out = cache.codes_at(offset);
  if (cache.format == quant::Format::q8_0) {
    for (int i = 0; i < ops::kCacheGroup; ++i) out[i] = code(i);
    return;
  }
  constexpr int kPieceBytes = ops::kCachePiece / 2;
  for (int piece = 0; piece < ops::kCacheGroup; piece += ops::kCachePiece) {
    for (int i = piece; i < piece + kPieceBytes; ++i) *out++ = code(i) | code(i + kPieceBytes) << 4;
  }
}

}  // namespace

void change_axes(const ops::Cache& cache, std::span<float> head) {
  if (!cache.is_quantised()) return;
  for (size_t distance = 1; distance < head.size(); distance *= 2) {
    for (size_t first = 0; first < head.size(); first += 2 * distance) {
      for (size_t i = first; i < first + distance; ++i) {
        const float difference = head[i] - head[i + distance];
        head[i] += head[i + distance];
        head[i + distance] = difference;
      }
    }
  }
  const auto size = static_cast<int>(head.size());
  simd::kernels().scale(head.data(), 1 / std::sqrt(static_cast<float>(size)), size, head.data());
}

void store_head(const ops::Cache& cache, size_t offset, std::span<float> head) {
  change_axes(cache, head);
  if (cache.format == quant::Format::f16) {
    simd::kernels().to_halves(head.data(), static_cast<int>(head.size()), cache.words_at(offset));
  } else if (cache.format == quant::Format::bf16) {
    std::ranges::transform(head, cache.words_at(offset), quant::float_to_bfloat);
  } else {
    for (size_t i = 0; i < head.size(); i += ops::kCacheGroup) {
      store_group(cache, offset + i, head.subspan(i, ops::kCacheGroup));
    }
  }
}

}  // namespace headway::cpu
