// A block of DeltaNet makes one group of each row of the next product's input, and so can round it for that product.
#pragma once

#include "cuda/deltanet/common.cuh"
#include "cuda/octet.cuh"
#include "quant/group.h"

namespace headway::cuda::deltanet {

struct alignas(16) Columns {
  float values[quant::kGroup];

  __device__ __forceinline__ float& operator[](int column) { return values[column]; }
  [[nodiscard]] __device__ __forceinline__ Octet octet(int number) const {
    return reinterpret_cast<const Octet*>(values)[number];
  }
};

/// The block makes each call, in this order, and synchronises between them. Its group starts at `column`.
struct Handover {
  ops::Input input;
  RoundedGroup* rounded = nullptr;  // null if nothing is handed over

  struct Memory {
    Columns gates[ops::kMaxStepRows];
    Columns weights;
  };

  /// Starts copies, which the block then waits for.
  __device__ __forceinline__ void ask(Memory& memory, int first_row, int column, int rows) const {
    constexpr int kQuads = quant::kGroup / kQuad;
    const int row = (blockDim.x - 1 - threadIdx.x) / kQuads;
    const int at = threadIdx.x % kQuads * kQuad;
    if (rounded == nullptr || row > rows) return;
    if (row == rows) return copy_async(&memory.weights[at], input.norm.weight + column % kHead + at);
    copy_async(&memory.gates[row][at], input.gate + (first_row + row) * input.width + column + at);
  }

  /// By one warp.
  __device__ __forceinline__ void activate_gates(Memory& memory, int rows) const {
#pragma unroll 1
    for (int row = 0; rounded != nullptr && row < rows; ++row) {
      float& gate = memory.gates[row][threadIdx.x % kWarp];
      gate = activate_any(input.activation, gate);
    }
  }

  /// Four threads take a row.
  __device__ __forceinline__ void store(const Memory& memory, const Columns* results, int first_row, int column,
                                        int rows) const {
    const int thread = static_cast<int>(threadIdx.x);
    if (rounded == nullptr || thread / kWarp * kWarp >= rows * 4) return;
    const int row = min(thread / 4, rows - 1);
    const int number = thread % 4;
    const Octet values = results[row].octet(number);
    const float squares = values.group_squares();
    const RoundedOctet octet(values * memory.weights.octet(number) * memory.gates[row].octet(number));
    if (thread >= rows * 4) return;
    RoundedGroup& group = rounded[((first_row + row) * input.width + column) / unsigned{quant::kGroup}];
    group.codes[number] = octet.codes;
    if (number == 0) quad_at(&group.step) = {octet.step, octet.sum, squares};
  }
};

/// There is one if the next op takes this one's output, gated and normed by heads, and needs it only as int8. The
/// product's bits are the same either way.
inline Handover plan_handover(const Launcher& launcher, const ops::Batch& batch, const ops::DeltaNet& op,
                              RoundedGroup* rounded) {
  const auto* next = launcher.next<ops::ProjectAdd>();
  if (next == nullptr || launcher.later[0].batch.rows != batch.rows || quant::is_float(next->weights.format)) return {};
  const ops::Input& input = next->input;
  const ops::Norm& norm = input.norm;
  const bool is_by_heads = norm.weight != nullptr && norm.group == kHead && norm.shared && input.width > kHead;
  const bool fits = input.values == op.out && input.width == op.value_heads * kHead && input.gate != nullptr;
  return fits && is_by_heads ? Handover{input, rounded} : Handover{};
}

}  // namespace headway::cuda::deltanet
