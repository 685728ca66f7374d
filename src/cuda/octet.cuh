// Eight consecutive values, which is what one thread handles of a decode product's input, and how they become int8.
#pragma once

#include "cuda/math.cuh"
#include "quant/group.h"

namespace headway::cuda {

struct alignas(16) Octet {
  float at[8];

  template <class Function>
  __device__ __forceinline__ static Octet of(Function value) {
    Octet made;
#pragma unroll
    for (int i = 0; i < 8; ++i) made.at[i] = value(i);
    return made;
  }
  __device__ __forceinline__ static Octet all(float value) {
    return of([&](int) { return value; });
  }
  /// An `Early` load, one ahead of the dependency wait, goes past the L1 cache, which may hold older values until then.
  template <bool Early = false>
  __device__ __forceinline__ static Octet load(const float* from) {
    __builtin_assume(__isGlobal(from));
    if constexpr (!Early) return *reinterpret_cast<const Octet*>(from);
    const float4 low = __ldcg(reinterpret_cast<const float4*>(from));
    const float4 high = __ldcg(reinterpret_cast<const float4*>(from) + 1);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  __device__ __forceinline__ Octet operator*(const Octet& other) const {
    return of([&](int i) { return __fmul_rn(at[i], other.at[i]); });
  }
  [[nodiscard]] __device__ __forceinline__ Octet activated(ops::Activation how) const {
    if (how == ops::Activation::gelu) return of([&](int i) { return gelu(at[i]); });
    return of([&](int i) { return activate(how, at[i]); });
  }
  /// Of the group that four neighbouring lanes hold.
  [[nodiscard]] __device__ __forceinline__ float group_squares() const {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i % 2] = fmaf(at[i], at[i], sums[i % 2]);
    return warp_sum<4>(sums[0] + sums[1]);
  }
};

/// An octet of a group that four neighbouring lanes round together.
struct RoundedOctet {
  int2 codes;
  float step;
  float sum;  // of the group's codes

  __device__ __forceinline__ explicit RoundedOctet(const Octet& x) {
    float largest[2] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) largest[i % 2] = fmaxf(largest[i % 2], fabsf(x.at[i]));
    step = warp_max<4>(fmaxf(largest[0], largest[1])) * (1.0F / 127);
    const float inverse = __frcp_rn(fmaxf(step, 0x1p-120F));
    // Adding 1.5 × 2²³ rounds to the nearest integer and leaves it in the lowest bits.
    const auto code = [&](int i) { return __float_as_uint(__fmul_rn(x.at[i], inverse) + 0x1.8p23F); };
    const auto pack = [&](int i) -> int {
      return __byte_perm(__byte_perm(code(i), code(i + 1), 0x40), __byte_perm(code(i + 2), code(i + 3), 0x40), 0x5410);
    };
    codes = {pack(0), pack(4)};
    sum = warp_sum<4>(static_cast<float>(__dp4a(codes.y, 0x01010101, __dp4a(codes.x, 0x01010101, 0))));
  }
};

/// A group of an input, rounded by the kernel that made it. Every block of a product would otherwise do that for
/// itself. Only the factor of a norm by heads is missing, since a head may be the work of several blocks.
struct alignas(16) RoundedGroup {
  int2 codes[4];
  float step;
  float sum;
  float squares;  // before the norm's weights and the gate

  /// The octet that begins at value `at` of all `groups`.
  __device__ __forceinline__ static void store(RoundedGroup* groups, unsigned at, const RoundedOctet& octet,
                                               float squares = 0) {
    RoundedGroup& group = groups[at / quant::kGroup];
    group.codes[at / 8 % 4] = octet.codes;
    if (at % quant::kGroup == 0) *reinterpret_cast<float4*>(&group.step) = {octet.step, octet.sum, squares};
  }
};

}  // namespace headway::cuda
