// Kernels that make one pass over a row of floats.

#if defined(HEADWAY_CPU_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_ROWS_INL_H
#undef HEADWAY_CPU_ROWS_INL_H
#else
#define HEADWAY_CPU_ROWS_INL_H
#endif

#include <algorithm>
#include <span>

#include "cpu/simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// out[i] = function(inputs[i]...)
template <class Function, class... Pointers>
HWY_INLINE void transform(int count, float* out, Function function, Pointers... inputs) {
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) store(function(load(inputs + i)...), out + i);
  if (i < count) hn::StoreN(function(hn::LoadN(kFloats, inputs + i, count - i)...), kFloats, out + i, count - i);
}

/// Runs sum = add(sum, inputs[i]...) in a fixed number of lanes, and adds those up.
template <class Function, class... Pointers>
HWY_INLINE float reduce(int count, Function add, Pointers... inputs) {
  constexpr int kRegisters = 2 * kParts;
  Floats sums[kRegisters] = {};
  int i = 0;
  for (; i + kRegisters * kLanes <= count; i += kRegisters * kLanes) {
#pragma GCC unroll 8
    for (int part = 0; part < kRegisters; ++part) sums[part] = add(sums[part], load(inputs + i + part * kLanes)...);
  }
  for (int part = 0; i < count; ++part, i += kLanes) {
    const Floats sum = add(sums[part], hn::LoadN(kFloats, inputs + i, count - i)...);
    sums[part] = hn::IfThenElse(hn::FirstN(kFloats, count - i), sum, sums[part]);
  }
  return fold(sums);
}

inline float dot(const float* a, const float* b, int count) {
  return reduce(count, [](Floats sum, Floats x, Floats y) HWY_ATTR { return fused(x, y, sum); }, a, b);
}

inline float sum_exp(const float* values, float top, int count) {
  const auto add = [&](Floats sum, Floats x) HWY_ATTR {
    return hn::Add(sum, hn::IfThenZeroElse(hn::IsNaN(x), exponential(hn::Sub(x, splat(top)))));
  };
  return reduce(count, add, values);
}

inline void scale(const float* values, float factor, int count, float* out) {
  transform(count, out, [=](Floats x) HWY_ATTR { return hn::Mul(x, splat(factor)); }, values);
}

inline void weigh(const float* values, float factor, const float* weights, int count, float* out) {
  const auto weighed = [=](Floats x, Floats weight) HWY_ATTR { return hn::Mul(hn::Mul(x, splat(factor)), weight); };
  transform(count, out, weighed, values, weights);
}

inline void add_scaled(const float* values, float factor, int count, float* out) {
  transform(count, out, [=](Floats x, Floats sum) HWY_ATTR { return fused(x, splat(factor), sum); }, values, out);
}

inline void gate(const float* values, const float* gates, ops::Activation activation, int count, float* out) {
  if (activation == ops::Activation::gelu) {
    return transform(
        count, out, [](Floats x, Floats opening) HWY_ATTR { return hn::Mul(x, gelu(opening)); }, values, gates);
  }
  const auto gated = [=](Floats x, Floats opening) HWY_ATTR {
    return hn::Mul(x, activation == ops::Activation::silu ? silu(opening) : sigmoid(opening));
  };
  transform(count, out, gated, values, gates);
}

inline void soft_cap(const float* values, float cap, int count, float* out) {
  // tanh(x) = 2 σ(2x) − 1
  const auto capped = [=](Floats x)
                          HWY_ATTR { return fused(sigmoid(hn::Mul(x, splat(2 / cap))), splat(2 * cap), splat(-cap)); };
  transform(count, out, capped, values);
}

inline void convolve(const Taps& taps, const float* weights, int count, float* out) {
  static_assert(ops::kConvTaps == 4);
  for (int i = 0; i < count; i += kLanes) {
    Floats weight[ops::kConvTaps];
    hn::LoadInterleaved4(kFloats, weights + i * ops::kConvTaps, weight[0], weight[1], weight[2], weight[3]);
    Floats sum = splat(0);
#pragma GCC unroll 4
    for (int tap = 0; tap < ops::kConvTaps; ++tap) sum = fused(weight[tap], load(taps[tap] + i), sum);
    store(silu(sum), out + i);
  }
}

inline void to_halves(const float* values, int count, ops::Half* out) {
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  const hn::Rebind<ops::Half, FloatTag> bits;
  for (int i = 0; i < count; i += kLanes) {
    hn::StoreU(hn::BitCast(bits, hn::DemoteTo(halves, load(values + i))), bits, out + i);
  }
}

inline int find_above(const float* values, int begin, int end, float floor) {
  while (begin + kLanes <= end && hn::AllFalse(kFloats, hn::Gt(load(values + begin), splat(floor)))) begin += kLanes;
  while (begin < end && !(values[begin] > floor)) ++begin;
  return begin;
}

inline void quantize(const float* values, int groups, InputGroup* out) {
  constexpr int kRegisters = quant::kGroup / kLanes;
  const hn::Rebind<std::int8_t, FloatTag> bytes;
  for (InputGroup& group : std::span(out, groups)) {
    // Magnitudes compare as integers, where a NaN wins on every target and so reaches the result.
    auto largest = hn::Zero(kInts);
    for (int part = 0; part < kRegisters; ++part) {
      largest = hn::Max(largest, hn::BitCast(kInts, hn::Abs(load(values + part * kLanes))));
    }
    const float step = hwy::BitCastScalar<float>(hn::ReduceMax(kInts, largest)) * (1.0F / 127);
    const Floats inverse = splat(1 / std::max(step, 0x1p-120F));

    int total = 0;
    for (int half = 0; half < 2; ++half) {
      auto sums = hn::Zero(kInts);
      for (int i = half * kTile; i < (half + 1) * kTile; i += kLanes) {
        const auto codes = hn::NearestInt(hn::Mul(load(values + i), inverse));
        hn::StoreU(hn::DemoteTo(bytes, codes), bytes, group.codes + i);
        sums = hn::Add(sums, codes);
      }
      const int sum = hn::ReduceSum(kInts, sums);
      group.lowered_halves[half] = -128 * sum;
      total += sum;
    }
    group.scale = step;
    group.sum = step * static_cast<float>(total);
    group.lowered = -128 * total;
    values += quant::kGroup;
  }
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
