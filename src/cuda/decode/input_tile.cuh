#pragma once

// The prologue of a decode product: its input, normed, gated and quantised on the way into shared memory. It runs while
// the weights are waiting, so every instruction here delays the step.

#include "cuda/decode/slots.cuh"
#include "cuda/math.cuh"

namespace headway::cuda::decode {

/// Eight consecutive values, which is what one thread handles at a time.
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
    if constexpr (!Early) return *reinterpret_cast<const Octet*>(from);
    const float4 low = __ldcg(reinterpret_cast<const float4*>(from));
    const float4 high = __ldcg(reinterpret_cast<const float4*>(from) + 1);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  __device__ __forceinline__ Octet operator*(const Octet& other) const {
    return of([&](int i) { return at[i] * other.at[i]; });
  }
  template <bool Gelu = false>
  [[nodiscard]] __device__ __forceinline__ Octet activated(ops::Activation how) const {
    return of([&](int i) { return activate<Gelu>(how, at[i]); });
  }
  [[nodiscard]] __device__ __forceinline__ float squares() const {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i % 2] = fmaf(at[i], at[i], sums[i % 2]);
    return sums[0] + sums[1];
  }
};

template <int Rows, bool Gelu>
class InputTile {
 public:
  static constexpr int kRound = kThreads * 8;
  /// A thread loads this many octets at one time, so that their loads overlap. Few rows need a second helping.
  static constexpr int kRounds = 8192 / kRound;

  /// For a row's first helping: the norm's weights times a settled gate.
  struct Factors {
    Octet rounds[kRounds];
  };

  __device__ __forceinline__ InputTile(const Layout& layout, int warp) : layout_(layout), warp_(warp) {}

  /// The part of a load that need not wait for the previous kernel.
  [[nodiscard]] __device__ __forceinline__ Factors prepare(const ops::Input& input, int first = 0) const {
    Factors factors;
    for_rounds(input, first, [&](int round, int at) {
      const float* weights = input.norm.weight + (input.norm.group == input.width ? at : norm_offset(input, at));
      factors.rounds[round] = input.norm.weight != nullptr ? Octet::load(weights) : Octet::all(1);
    });
    if (input.gate_is_settled) apply_gate<true>(input, first, factors);
    return factors;
  }

  /// The whole block loads the first row of `input` as row `row`. A norm over the whole row is left for `scale`, since
  /// rounding to int8 does not depend on it, and so no thread waits for another.
  template <bool Early = false>
  __device__ __forceinline__ void load(int row, const ops::Input& input, Factors factors) const {
    const bool by_head = input.norm.weight != nullptr && input.norm.group != input.width;
    float squares = 0;
    for (int first = 0;;) {
      Octet values[kRounds];
      for_rounds(input, first, [&](int round, int at) { values[round] = Octet::load<Early>(input.values + at); });
      if (!input.gate_is_settled) apply_gate<Early>(input, first, factors);
      for_rounds(input, first, [&](int round, int) {
        const int at = first + round * kRound + threadIdx.x * 8;
        const float own = at < input.width ? values[round].squares() : 0;
        squares += own;
        constexpr int kLanes = ops::kNormHead / 8;
        const float scale = by_head ? inverse_rms(warp_sum<kLanes>(own), ops::kNormHead, input.norm.epsilon) : 1;
        store(row, at, values[round] * factors.rounds[round], scale);
      });
      first += kRounds * kRound;
      if (first >= input.width) break;
      factors = prepare(input, first);
    }
    if (!spans_row(input)) return;
    squares = warp_sum(squares);
    if (threadIdx.x % kWarp == 0) warp_squares(row)[warp_] = squares;
  }

  /// What products with row `row` must still be multiplied by. Call it after the block has synchronised.
  [[nodiscard]] __device__ __forceinline__ float scale(int row, const ops::Input& input) const {
    if (!spans_row(input)) return 1;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) sum += warp_squares(row)[warp];
    return inverse_rms(sum, input.width, input.norm.epsilon);
  }

  /// Stores `scale` times `x` from value `at` of a row. A whole warp calls this with consecutive octets; any past the
  /// row's end are dropped.
  __device__ __forceinline__ void store(int row, unsigned at, const Octet& x, float scale = 1) const {
    const bool inside = at < layout_.width;
    if (layout_.floats != 0 && inside) {
      block_memory<Octet>(layout_.floats)[(row * layout_.width + at) / 8] = x * Octet::all(scale);
    }
    if (layout_.chunks == 0) return;

    float largest[2] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) largest[i % 2] = fmaxf(largest[i % 2], fabsf(x.at[i]));
    const float step = warp_max<4>(fmaxf(largest[0], largest[1])) * (1.0F / 127);
    const float inverse = __frcp_rn(fmaxf(step, 0x1p-120F));
    // Adding 1.5 × 2²³ rounds to the nearest integer and leaves it in the lowest bits.
    const auto code = [&](int i) { return __float_as_uint(x.at[i] * inverse + 0x1.8p23F); };
    const auto pack = [&](int i) -> int {
      return __byte_perm(__byte_perm(code(i), code(i + 1), 0x40), __byte_perm(code(i + 2), code(i + 3), 0x40), 0x5410);
    };
    const int2 codes{pack(0), pack(4)};
    const float sum = warp_sum<4>(static_cast<float>(__dp4a(codes.y, 0x01010101, __dp4a(codes.x, 0x01010101, 0))));
    if (!inside) return;
    const unsigned chunk = layout_.chunks + row * layout_.chunk_bytes + chunk_offset(at / 64);
    *block_memory<int2>(chunk + at % 64) = codes;
    if (at % 32 == 0) *block_memory<float2>(chunk + 64 + at % 64 / 4) = {step * scale, step * scale * sum};
  }

 private:
  __device__ __forceinline__ static bool spans_row(const ops::Input& input) {
    return input.norm.weight != nullptr && input.norm.group == input.width;
  }
  __device__ __forceinline__ static unsigned norm_offset(const ops::Input& input, unsigned at) {
    return input.norm.shared ? at % ops::kNormHead : at;
  }
  __device__ __forceinline__ static float* warp_squares(int row) {
    __shared__ __align__(16) float all[Rows][kWarps];
    return all[row];
  }

  /// Calls `work(round, at)` for each round in which this warp has values. Past the row's end, `at` is its last octet.
  template <class Work>
  __device__ __forceinline__ void for_rounds(const ops::Input& input, int first, Work work) const {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int start = first + round * kRound;
      if (start + warp_ * kWarp * 8 >= input.width) return;
      work(round, min(start + static_cast<int>(threadIdx.x) * 8, input.width - 8));
    }
  }

  template <bool Early>
  __device__ __forceinline__ void apply_gate(const ops::Input& input, int first, Factors& factors) const {
    if (input.gate == nullptr) return;
    Octet gates[kRounds];
    for_rounds(input, first, [&](int round, int at) { gates[round] = Octet::load<Early>(input.gate + at); });
    for_rounds(input, first, [&](int round, int) {
      factors.rounds[round] = factors.rounds[round] * gates[round].template activated<Gelu>(input.activation);
    });
  }

  const Layout& layout_;
  int warp_;
};

/// The input from row `row` on.
__device__ __forceinline__ ops::Input from_row(ops::Input input, int row) {
  input.values += row * input.width;
  if (input.gate != nullptr) input.gate += row * input.width;
  return input;
}

}  // namespace headway::cuda::decode
