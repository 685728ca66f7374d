// A block of DeltaNet makes two groups of each row of the next product's input, and so can round them for that product.
#pragma once

#include "cuda/deltanet/common.cuh"
#include "cuda/octet.cuh"
#include "quant/group.h"

namespace headway::cuda::deltanet {

inline constexpr int kSliceColumns = 2 * quant::kGroup;

struct alignas(16) Columns {
  float values[kSliceColumns];

  __device__ __forceinline__ float& operator[](int column) { return values[column]; }
  [[nodiscard]] __device__ __forceinline__ Octet octet(int number) const {
    return reinterpret_cast<const Octet*>(values)[number];
  }
};

/// The whole block makes each call, in this order, and synchronises between them. Its groups start at `column`.
struct Handover {
  ops::Input input;
  RoundedGroup* rounded = nullptr;  // null if nothing is handed over

  struct Memory {
    Columns gates[ops::kMaxStepRows];
    Columns weights;
  };

  /// Starts copies, which the block then waits for.
  __device__ __forceinline__ void ask(Memory& memory, int first_row, int column, int rows) const {
    constexpr int kQuads = kSliceColumns / kQuad;
    const int row = (blockDim.x - 1 - threadIdx.x) / kQuads;
    const int at = threadIdx.x % kQuads * kQuad;
    if (rounded == nullptr) return;
    if (row < rows) copy_async(&memory.gates[row][at], input.gate + (first_row + row) * input.width + column + at);
    if (threadIdx.x < kQuads) copy_async(&memory.weights[at], input.norm.weight + column % kHead + at);
  }

  __device__ __forceinline__ void activate_gates(Memory& memory, int rows) const {
#pragma unroll 1
    for (unsigned i = threadIdx.x; rounded != nullptr && i < rows * kSliceColumns; i += blockDim.x) {
      float& gate = memory.gates[i / kSliceColumns][i % kSliceColumns];
      gate = activate_any(input.activation, gate);
    }
  }

  /// A thread takes an octet.
  __device__ __forceinline__ void store(const Memory& memory, const Columns* results, int first_row, int column,
                                        int rows) const {
    constexpr unsigned kOctets = kSliceColumns / 8;
    if (rounded == nullptr || threadIdx.x / kWarp * kWarp >= rows * kOctets) return;
    const int row = min(static_cast<int>(threadIdx.x / kOctets), rows - 1);
    const int number = threadIdx.x % kOctets;
    const Octet values = results[row].octet(number);
    const float squares = values.group_squares();
    const RoundedOctet octet(values * memory.weights.octet(number) * memory.gates[row].octet(number));
    if (threadIdx.x < rows * kOctets)
      RoundedGroup::store(rounded, (first_row + row) * input.width + column + number * 8, octet, squares);
  }
};

/// There is one if the next op takes this one's output gated and normed by heads.
inline Handover plan_handover(const Launcher& launcher, const ops::Batch& batch, const ops::DeltaNet& op,
                              RoundedGroup* rounded) {
  const ops::Input* input = launcher.rounded_input(batch.rows, op.out, op.value_heads * kHead);
  if (input == nullptr || input->gate == nullptr) return {};
  const ops::Norm& norm = input->norm;
  const bool is_by_heads = norm.weight != nullptr && norm.group == kHead && norm.shared && input->width > kHead;
  return is_by_heads ? Handover{*input, rounded} : Handover{};
}

}  // namespace headway::cuda::deltanet
