// Attention with a query in each lane. Keys and values are broadcast, so nothing is summed across lanes and a query is
// not affected by its neighbours.

#if defined(HEADWAY_CPU_ATTEND_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_ATTEND_INL_H
#undef HEADWAY_CPU_ATTEND_INL_H
#else
#define HEADWAY_CPU_ATTEND_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "cpu/simd/floats-inl.h"
#include "quant/half.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// The `size` values at `offset` in a quantised cache.
inline void widen_codes(const ops::Cache& cache, size_t offset, int size, float* out) {
  const std::uint8_t* codes = cache.codes_at(offset);
  std::uint64_t unpacked[kMaxHeadSize / 8];
  if (cache.format == quant::Format::q4_0) {
    constexpr std::uint64_t kLowNibbles = 0x0f0f0f0f0f0f0f0f;
    for (int i = 0; i < size / 8; i += 2, codes += sizeof kLowNibbles) {
      std::uint64_t piece = 0;
      std::memcpy(&piece, codes, sizeof piece);
      unpacked[i] = piece & kLowNibbles;
      unpacked[i + 1] = piece >> 4 & kLowNibbles;
    }
    codes = reinterpret_cast<const std::uint8_t*>(unpacked);
  }
  const hn::Rebind<std::uint8_t, FloatTag> bytes;
  const auto zero = hn::Set(kInts, cache.zero());
  const ops::Half* scales = cache.scales + offset / ops::kCacheGroup;
  for (int group = 0; group < size; group += ops::kCacheGroup) {
    const Floats scale = splat(quant::half_to_float(*scales++));
    for (int i = group; i < group + ops::kCacheGroup; i += kLanes) {
      const auto steps = hn::Sub(hn::PromoteTo(kInts, hn::LoadU(bytes, codes + i)), zero);
      store(hn::Mul(hn::ConvertTo(kFloats, steps), scale), out + i);
    }
  }
}

/// A running softmax for up to kLanes queries of a tile.
class Attender {
 public:
  Attender(const QueryTile& tile, int first)
      : tile_(tile), own_(tile.queries.data() + first), count_(std::min(kLanes, tile.count - first)) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const Query& query = own_[std::min(lane, count_ - 1)];
      begins_[lane] = query.begin;
      ends_[lane] = query.end;
      for (int i = 0; i < tile.head_size; ++i) queries_[i][lane] = query.values[i];
    }
    for (int i = 0; i < tile.head_size; ++i) store(splat(0), sums_[i]);
  }

  void run() {
    // Chunks are aligned, so that where they fall for a query does not depend on its neighbours.
    const int start = begins_[0] / kChunk * kChunk;
    locate_next(start);
    for (int first = start; first < ends_[kLanes - 1]; first += kChunk) {
      offsets_ = next_offsets_;
      locate_next(first + kChunk);
      add_chunk(first);
    }
    for (int lane = 0; lane < count_; ++lane) {
      for (int i = 0; i < tile_.head_size; ++i) own_[lane].sums[i] = sums_[i][lane];
      *own_[lane].total = {hn::ExtractLane(top_, lane), hn::ExtractLane(mass_, lane)};
    }
  }

 private:
  static constexpr int kChunk = 32;
  static constexpr int kSums = 8;  // in registers at a time
  static constexpr float kNever = -std::numeric_limits<float>::infinity();

  /// The nearest entry seen stands in for the others, which may hold anything.
  HWY_INLINE void locate_next(int first) {
    for (int entry = 0; entry < kChunk; ++entry) {
      next_offsets_[entry] = tile_.offset(std::clamp(first + entry, begins_[0], ends_[kLanes - 1] - 1));
    }
  }

  /// Takes in the kChunk entries from `first` on.
  void add_chunk(int first) {
    Floats weights[kChunk];
    for (int entry = 0; entry < kChunk; entry += kSums) score(entry, weights + entry);

    Floats top = top_;
    for (int entry = 0; entry < kChunk; ++entry) {
      const auto index = hn::Set(kInts, first + entry);
      const auto is_seen = hn::AndNot(hn::Lt(index, hn::LoadU(kInts, begins_)), hn::Lt(index, hn::LoadU(kInts, ends_)));
      weights[entry] = hn::IfThenElse(hn::RebindMask(kFloats, is_seen), weights[entry], splat(kNever));
      top = hn::Max(top, weights[entry]);
    }
    const Floats fade = exponential(hn::Sub(top_, top));
    top_ = top;
    mass_ = hn::Mul(mass_, fade);
    for (Floats& weight : weights) {
      weight = exponential(hn::Sub(weight, top));
      mass_ = hn::Add(mass_, weight);
    }
    add_values(weights, fade);
  }

  /// Widens some of the chunk's entries of a cache.
  HWY_INLINE void fetch(const ops::Cache& cache, int first, int count) {
    if (cache.format == quant::Format::f16) return fetch_floats<hwy::float16_t>(cache.words_at(0), first, count);
    if (cache.format == quant::Format::bf16) return fetch_floats<hwy::bfloat16_t>(cache.words_at(0), first, count);
    for (int entry = 0; entry < count; ++entry) {
      const size_t ahead = next_offsets_[first + entry];
      for (int i = 0; i < tile_.head_size; i += 64) __builtin_prefetch(cache.codes_at(ahead + i), 0, 2);
      __builtin_prefetch(cache.scales + ahead / ops::kCacheGroup, 0, 2);
      widen_codes(cache, offsets_[first + entry], tile_.head_size, fetched_[entry]);
    }
  }

  template <class Narrow>
  HWY_INLINE void fetch_floats(const ops::Half* cache, int first, int count) {
    const int size = tile_.head_size;
    for (int entry = 0; entry < count; ++entry) {
      const ops::Half* row = cache + offsets_[first + entry];
      const ops::Half* ahead = cache + next_offsets_[first + entry];
      for (int i = 0; i < size; i += 32) __builtin_prefetch(ahead + i, 0, 2);
      for (int i = 0; i < size; i += kLanes) store(widen<Narrow>(kFloats, row + i), fetched_[entry] + i);
    }
  }

  HWY_INLINE void score(int first, Floats* out) {
    fetch(tile_.keys, first, kSums);
    Floats sums[kSums] = {};
    for (int i = 0; i < tile_.head_size; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kSums; ++j) sums[j] = fused(load(queries_[i]), splat(fetched_[j][i]), sums[j]);
    }
#pragma GCC unroll 8
    for (int j = 0; j < kSums; ++j) out[j] = sums[j];
  }

  HWY_INLINE void add_values(const Floats* weights, Floats fade) {
    fetch(tile_.values, 0, kChunk);
    for (int i = 0; i < tile_.head_size; i += kSums) {
      Floats sums[kSums];
#pragma GCC unroll 8
      for (int j = 0; j < kSums; ++j) sums[j] = hn::Mul(load(sums_[i + j]), fade);
      for (int entry = 0; entry < kChunk; ++entry) {
#pragma GCC unroll 8
        for (int j = 0; j < kSums; ++j) sums[j] = fused(weights[entry], splat(fetched_[entry][i + j]), sums[j]);
      }
#pragma GCC unroll 8
      for (int j = 0; j < kSums; ++j) store(sums[j], sums_[i + j]);
    }
  }

  HWY_ALIGN float queries_[kMaxHeadSize][kLanes];
  HWY_ALIGN float sums_[kMaxHeadSize][kLanes];
  HWY_ALIGN float fetched_[kChunk][kMaxHeadSize + kTile];  // padded, so that a column is spread over the cache's sets
  Floats top_ = splat(std::numeric_limits<float>::lowest());  // finite, so that an unseen chunk weighs 0 and not NaN
  Floats mass_ = splat(0);
  std::int32_t begins_[kLanes];
  std::int32_t ends_[kLanes];
  std::array<size_t, kChunk> offsets_;
  std::array<size_t, kChunk> next_offsets_;
  const QueryTile& tile_;
  const Query* own_;
  int count_;
};

inline void attend(const QueryTile& tile) {
  for (int first = 0; first < tile.count; first += kLanes) Attender(tile, first).run();
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
