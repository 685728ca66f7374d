#pragma once

// For the few definitions that the CPU and the GPU compile from the same source.
#ifdef __CUDACC__
#define HEADWAY_PORTABLE __host__ __device__ __forceinline__
#else
#define HEADWAY_PORTABLE [[gnu::always_inline]] inline
#endif

namespace headway {

template <class T>
HEADWAY_PORTABLE constexpr T ceil_div(T value, T unit) {
  return (value + unit - 1) / unit;
}

template <class T>
HEADWAY_PORTABLE constexpr T round_up(T value, T unit) {
  return ceil_div(value, unit) * unit;
}

}  // namespace headway
