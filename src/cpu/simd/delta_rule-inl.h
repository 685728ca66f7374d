// The gated delta rule on a slice of a head. Value columns are independent, so each has a lane.

#if defined(HEADWAY_CPU_DELTA_RULE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_DELTA_RULE_INL_H
#undef HEADWAY_CPU_DELTA_RULE_INL_H
#else
#define HEADWAY_CPU_DELTA_RULE_INL_H
#endif

#include "cpu/simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

constexpr int kDeltaRegisters = kDeltaColumns / kLanes;

/// Calls visit(key index, register, place in the state) for the whole slice, two keys at a time.
template <class Function>
HWY_INLINE void each_state_register(float* state, Function visit) {
  for (int pair = 0; pair < ops::kDeltaHead; pair += 2) {
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kDeltaRegisters; ++i) {
      visit(pair + i / kDeltaRegisters, i, state + pair * kDeltaColumns + i * kLanes);
    }
  }
}

HWY_INLINE Floats advance(float* at, float decay, float key, Floats update) {
  const Floats value = fused(splat(key), update, hn::Mul(splat(decay), load(at)));
  store(value, at);
  return value;
}

inline void delta_replay(float* state, const float* key, const float* update, float decay) {
  each_state_register(state, [&](int k, int i, float* at)
                                 HWY_ATTR { advance(at, decay, key[k], load(update + i % kDeltaRegisters * kLanes)); });
}

// Even and odd keys have sums of their own, which keeps more multiply-adds in flight.
inline void delta_step(float* HWY_RESTRICT state, const DeltaInput& input, float* update, float* out) {
  Floats recalled[2 * kDeltaRegisters] = {};
  each_state_register(state, [&](int k, int i, float* at)
                                 HWY_ATTR { recalled[i] = fused(load(at), splat(input.key[k]), recalled[i]); });

  Floats updates[kDeltaRegisters];
#pragma GCC unroll 8
  for (int i = 0; i < kDeltaRegisters; ++i) {
    const Floats sum = hn::Add(recalled[i], recalled[i + kDeltaRegisters]);
    updates[i] = hn::Mul(splat(input.beta), fused(splat(-input.decay), sum, load(input.value + i * kLanes)));
    store(updates[i], update + i * kLanes);
  }

  Floats read[2 * kDeltaRegisters] = {};
  each_state_register(state, [&, input](int k, int i, float* at) HWY_ATTR {
    const Floats value = advance(at, input.decay, input.key[k], updates[i % kDeltaRegisters]);
    read[i] = fused(value, splat(input.query[k]), read[i]);
  });
#pragma GCC unroll 8
  for (int i = 0; i < kDeltaRegisters; ++i) store(hn::Add(read[i], read[i + kDeltaRegisters]), out + i * kLanes);
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
