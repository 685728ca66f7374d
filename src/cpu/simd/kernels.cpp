#include "cpu/simd/kernels.h"

// Each target compiles this file again, so there are few: a baseline, and those with better int8 products.
#define HWY_DISABLED_TARGETS \
  (~(HWY_EMU128 | HWY_SCALAR | HWY_SSE2 | HWY_AVX2 | HWY_AVX3_DL | HWY_NEON_WITHOUT_AES | HWY_NEON_BF16))
#define HWY_TARGET_INCLUDE "cpu/simd/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/attend-inl.h"
#include "cpu/simd/delta_rule-inl.h"
#include "cpu/simd/multiply_blocks-inl.h"
#include "cpu/simd/multiply_floats-inl.h"
#include "cpu/simd/rows-inl.h"

namespace headway::cpu::simd::HWY_NAMESPACE {

template <Adding How>
Kernels table(const char* name) {
  return {
      .name = name,
      .dot = dot,
      .scale = scale,
      .weigh = weigh,
      .add_scaled = add_scaled,
      .gate = gate,
      .soft_cap = soft_cap,
      .convolve = convolve,
      .to_halves = to_halves,
      .sum_exp = sum_exp,
      .find_above = find_above,
      .quantize = quantize,
      .multiply_floats = multiply_floats,
      .multiply_blocks = multiply_blocks<How>,
      .attend = attend,
      .delta_replay = delta_replay,
      .delta_step = delta_step,
  };
}

std::span<const Kernels> tables() {
#if HWY_TARGET == HWY_AVX2
  static const std::array kTables{table<Adding::pairs>("AVX2"), table<Adding::quads>("AVX2 VNNI")};
  return std::span(kTables).first(__builtin_cpu_supports("avxvnni") ? 2 : 1);
#else
  constexpr Adding kAdding = HWY_ARCH_X86 && !HEADWAY_HAS_VBMI ? Adding::pairs : Adding::quads;
  static const std::array kTables{
      table<kAdding>(HWY_TARGET == HWY_AVX3_DL ? "AVX-512 VNNI" : hwy::TargetName(HWY_TARGET))};
  return kTables;
#endif
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE

#if HWY_ONCE
namespace headway::cpu::simd {

HWY_EXPORT(tables);

std::span<const Kernels> usable_kernels() { return HWY_DYNAMIC_DISPATCH(tables)(); }

}  // namespace headway::cpu::simd
#endif
