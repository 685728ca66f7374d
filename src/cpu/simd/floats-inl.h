// Arithmetic on registers of floats that gives the same bits on every target.

#if defined(HEADWAY_CPU_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_FLOATS_INL_H
#undef HEADWAY_CPU_FLOATS_INL_H
#else
#define HEADWAY_CPU_FLOATS_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>

#include "cpu/simd/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, kTile>;
using Floats = hn::Vec<FloatTag>;
constexpr FloatTag kFloats;
constexpr hn::RebindToSigned<FloatTag> kInts;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr int kParts = kTile / kLanes;

/// a · b + c, rounded once even where the processor has no instruction for that.
#if HWY_NATIVE_FMA
template <class V>
HWY_INLINE V fused(V a, V b, V c) {
  return hn::MulAdd(a, b, c);
}
#else
template <class V>
HWY_NOINLINE V fused(V a, V b, V c) {
  const hn::DFromV<V> d;
  float lanes[3][kLanes];
  hn::StoreU(a, d, lanes[0]);
  hn::StoreU(b, d, lanes[1]);
  hn::StoreU(c, d, lanes[2]);
  for (size_t i = 0; i < hn::Lanes(d); ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(d, lanes[2]);
}
#endif

/// The sum of the lanes, by a butterfly from the widest distance down.
template <class V>
HWY_INLINE float fold(V values) {
  if constexpr (hn::MaxLanes(hn::DFromV<V>()) == 1) {
    return hn::GetLane(values);
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return fold(hn::Add(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
  }
}

/// The same over several registers, which are used up.
template <class V, int Count>
HWY_INLINE float fold(V (&parts)[Count]) {
#pragma GCC unroll 3
  for (int distance = Count / 2; distance > 0; distance /= 2) {
#pragma GCC unroll 4
    for (int i = 0; i < distance; ++i) parts[i] = hn::Add(parts[i], parts[i + distance]);
  }
  return fold(parts[0]);
}

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* at) { return hn::LoadU(kFloats, at); }
HWY_INLINE void store(Floats values, float* at) { hn::StoreU(values, kFloats, at); }

/// Loads 16-bit floats of type `Narrow`.
template <class Narrow, class D>
HWY_INLINE hn::Vec<D> widen(D d, const void* at) {
  const hn::Rebind<std::uint16_t, D> bits;
  const hn::Rebind<Narrow, D> narrow;
  return hn::PromoteTo(d, hn::BitCast(narrow, hn::LoadU(bits, static_cast<const std::uint16_t*>(at))));
}

/// eˣ as 2ⁿ · eʳ, with a Taylor series for |r| ≤ ln 2 / 2. It is 0 where it would be subnormal, and never infinite.
HWY_INLINE Floats exponential(Floats x) {
  constexpr float kLowest = -87;
  constexpr float kHighest = 88;
  constexpr float kLog2E = 1.44269504F;
  constexpr float kLn2High = 0.693359375F;
  constexpr float kLn2Low = -2.12194440e-4F;
  constexpr float kRounder = 0x1.8p23F + 127;  // adding it leaves n's biased exponent in the low bits

  x = hn::IfThenElse(hn::Gt(x, splat(kHighest)), splat(kHighest), x);
  const Floats rounded = fused(x, splat(kLog2E), splat(kRounder));
  const Floats n = hn::Sub(rounded, splat(kRounder));
  const Floats r = fused(n, splat(-kLn2Low), fused(n, splat(-kLn2High), x));
  Floats series = splat(1.0F / 720);
#pragma GCC unroll 6
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) series = fused(series, r, splat(term));
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(kLowest)), hn::Mul(series, power));
}

HWY_INLINE Floats sigmoid(Floats x) { return hn::Div(splat(1), hn::Add(splat(1), exponential(hn::Neg(x)))); }
HWY_INLINE Floats silu(Floats x) { return hn::Mul(x, sigmoid(x)); }
HWY_INLINE Floats gelu(Floats x) {
  return hn::Mul(x, sigmoid(hn::Mul(x, fused(hn::Mul(x, x), splat(ops::kGeluCubic), splat(ops::kGeluLinear)))));
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
