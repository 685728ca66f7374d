#pragma once

// The prologue of a decode product: its input, normed, gated and quantised on the way into shared memory.

#include "cuda/decode/layout.h"
#include "cuda/math.cuh"
#include "quant/blocks.h"

namespace headway::cuda::decode {

__device__ __forceinline__ std::uint8_t* block_memory() {
  extern __shared__ __align__(128) std::uint8_t decode_memory[];
  return decode_memory;
}

__device__ __forceinline__ float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
__device__ __forceinline__ float4 splat(float x) { return {x, x, x, x}; }
__device__ __forceinline__ float4 load4(const float* at) { return *reinterpret_cast<const float4*>(at); }

__device__ __forceinline__ float4 activate(ops::Activation how, float4 x) {
  return {cuda::activate(how, x.x), cuda::activate(how, x.y), cuda::activate(how, x.z), cuda::activate(how, x.w)};
}

/// Asks for a norm's weights, which will be needed right after the dependency wait.
__device__ __forceinline__ void prefetch(const ops::Norm& norm, int width) {
  constexpr int kLine = 32;
  if (norm.weight == nullptr) return;
  for (int i = threadIdx.x * kLine; i < (norm.shared ? norm.group : width); i += kThreads * kLine) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(norm.weight + i));
  }
}

class InputTile {
 public:
  __device__ __forceinline__ explicit InputTile(const Layout& layout) : layout_(layout) {}

  [[nodiscard]] __device__ __forceinline__ uint4* codes(int row, int half) const {
    return reinterpret_cast<uint4*>(block_memory() + layout_.codes) + (row * 2 + half) * layout_.groups;
  }
  [[nodiscard]] __device__ __forceinline__ float2* scales(int row) const {
    return reinterpret_cast<float2*>(block_memory() + layout_.scales) + row * layout_.groups;
  }
  [[nodiscard]] __device__ __forceinline__ float4* floats(int row) const {
    return reinterpret_cast<float4*>(block_memory() + layout_.floats) + row * layout_.groups * 8;
  }

  /// Stores values 4 × `quad` and on of a row. A whole warp calls this with consecutive quads; any past the row's end
  /// are dropped.
  __device__ __forceinline__ void store(int row, int quad, float4 x) const {
    const int group = quad / 8;
    const bool inside = group < layout_.groups;
    if (layout_.floats != 0 && inside) floats(row)[quad] = x;
    if (layout_.codes == 0) return;

    const float largest = warp_max<8>(fmaxf(fmaxf(fabsf(x.x), fabsf(x.y)), fmaxf(fabsf(x.z), fabsf(x.w))));
    const float scale = largest * (1.0F / 127);
    const float inverse = __frcp_rn(fmaxf(scale, 0x1p-120F));
    // Adding 1.5 × 2²³ rounds to the nearest integer and leaves it in the lowest bits.
    const auto code = [&](float value) { return __float_as_uint(value * inverse + 0x1.8p23F); };
    const int packed =
        __byte_perm(__byte_perm(code(x.x), code(x.y), 0x40), __byte_perm(code(x.z), code(x.w), 0x40), 0x5410);
    const float sum = warp_sum<8>(static_cast<float>(__dp4a(packed, 0x01010101, 0)));
    if (!inside) return;
    reinterpret_cast<int*>(codes(row, quad / 4 % 2) + group)[quad % 4] = packed;
    if (quad % 8 == 0) scales(row)[group] = {scale, scale * sum};
  }

  /// The whole block loads the first row of `input` as row `row`. Returns what the norm multiplied by, in the threads
  /// that had part of the row.
  __device__ __forceinline__ float load(int row, const ops::Input& input) const {
    const int quads = input.width / 4;
    // The first helping stays in registers across the norm's barrier. Few rows need a second.
    const Helping first = read(input, threadIdx.x);
    if (input.norm.weight != nullptr) {
      if (row != 0) __syncthreads();
      add_squares(first, threadIdx.x, quads);
      for (int quad = threadIdx.x + kHelpingQuads; warp_reaches(quad, quads); quad += kHelpingQuads) {
        add_squares(read(input, quad), quad, quads);
      }
      __syncthreads();
    }
    float scale = 1;
    Helping helping = first;
    for (int quad = threadIdx.x;;) {
#pragma unroll
      for (int i = 0; i < kHelping; ++i, quad += kThreads) {
        if (!warp_reaches(quad, quads)) return scale;
        if (input.norm.weight != nullptr && (i == 0 || input.norm.group != input.width)) {
          scale = norm_scale(input.norm, quad);
        }
        store(row, quad, helping.values[i] * splat(scale) * helping.factors[i]);
      }
      helping = read(input, quad);
    }
  }

 private:
  static constexpr int kHelping = 4;
  static constexpr int kHelpingQuads = kHelping * kThreads;

  /// What a thread loads at one time, so that the loads overlap.
  struct Helping {
    float4 values[kHelping];
    float4 factors[kHelping];  // the norm's weight times the activated gate
  };

  __device__ __forceinline__ static bool warp_reaches(int quad, int quads) { return (quad & -kWarp) < quads; }

  __device__ __forceinline__ static Helping read(const ops::Input& input, int first_quad) {
    Helping helping;
    float4 gates[kHelping];
#pragma unroll
    for (int i = 0; i < kHelping; ++i) {
      const int at = (first_quad + i * kThreads) * 4;
      const bool inside = at < input.width;
      helping.values[i] = inside ? load4(input.values + at) : splat(0);
      gates[i] = inside && input.gate != nullptr ? load4(input.gate + at) : splat(0);
      helping.factors[i] = inside && input.norm.weight != nullptr
                               ? load4(input.norm.weight + (input.norm.shared ? at % input.norm.group : at))
                               : splat(1);
    }
    if (input.gate == nullptr) return helping;
#pragma unroll
    for (int i = 0; i < kHelping; ++i) {
      if ((first_quad + i * kThreads) * 4 >= input.width) break;
      helping.factors[i] = helping.factors[i] * activate(input.activation, gates[i]);
    }
    return helping;
  }

  [[nodiscard]] __device__ __forceinline__ float* squares() const {
    return reinterpret_cast<float*>(block_memory() + layout_.squares);
  }

  __device__ __forceinline__ void add_squares(const Helping& helping, int quad, int quads) const {
#pragma unroll
    for (int i = 0; i < kHelping; ++i, quad += kThreads) {
      if (!warp_reaches(quad, quads)) return;
      const float4 x = helping.values[i] * helping.values[i];
      const float sum = warp_sum((x.x + x.y) + (x.z + x.w));
      if (quad % kWarp == 0) squares()[quad / kWarp] = sum;
    }
  }

  [[nodiscard]] __device__ __forceinline__ float norm_scale(const ops::Norm& norm, int quad) const {
    const unsigned parts = ceil_div(norm.group, 128);
    const unsigned part = quad / kWarp;
    if (parts == 1) return inverse_rms(squares()[part], norm.group, norm.epsilon);
    const float* own = squares() + (part < parts ? 0 : part - part % parts);
    float sum = 0;
    for (unsigned i = quad % kWarp; i < parts; i += kWarp) sum += own[i];
    return inverse_rms(warp_sum(sum), norm.group, norm.epsilon);
  }

  const Layout& layout_;
};

/// The input from row `row` on.
__device__ __forceinline__ ops::Input from_row(ops::Input input, int row) {
  input.values += row * input.width;
  if (input.gate != nullptr) input.gate += row * input.width;
  return input;
}

}  // namespace headway::cuda::decode
