// DeltaNet row by row. The value columns of a state do not affect each other, so a block takes a slice of one head's
// columns and keeps it in registers. All that does not need the new rows happens before the wait.

#include "cuda/deltanet/common.cuh"
#include "cuda/deltanet/handover.cuh"
#include "cuda/deltanet/phases.h"

namespace headway::cuda::deltanet {
namespace {

constexpr int kColumnLanes = kWarp / kInterleavedColumns;
constexpr int kOwnColumns = 2;
constexpr int kThreads = kSliceColumns / kOwnColumns * kColumnLanes;
static_assert(ops::kMaxStepRows * kSliceColumns / kQuad <= kThreads, "for Handover::ask");
constexpr int kSliceQuads = kSliceColumns / kQuad;

/// A block needs these channels of a row, in quads: its query, its key, and its slice of the values.
constexpr int kKeyQuad = kHeadQuads;
constexpr int kValueQuad = 2 * kHeadQuads;
constexpr int kRowQuads = kValueQuad + kSliceQuads;
using Row = float4[kRowQuads];

/// Before the state is touched, a pair of warps convolves each of a few rows' query and key, and the last two warps
/// their values. The last also works out the gates.
constexpr int kWarps = kThreads / kWarp;
constexpr int kGateWarp = kWarps - 1;
constexpr int kValueWarp = kWarps - 2;
constexpr int kRowsAtOnce = kValueWarp / 2;
static_assert(kRowsAtOnce * kSliceQuads <= 2 * kWarp && ops::kMaxStepRows <= kWarp);

/// The quad that a thread convolves, in every kRowsAtOnce-th row from `row` on.
struct Duty {
  int row;
  int quad;

  __device__ __forceinline__ static Duty of(int warp, int lane) {
    if (warp < kValueWarp) return {warp / 2, warp % 2 * kWarp + lane};
    const int row = ((warp - kValueWarp) * kWarp + lane) / kSliceQuads;
    return {row < kRowsAtOnce ? row : ops::kMaxStepRows, kValueQuad + lane % kSliceQuads};
  }
};

/// What a block works on, and where that lies in the op's buffers.
struct Slice {
  const ops::DeltaNet& op;
  int sequence;
  int head = blockIdx.y;
  int key_head = head % op.key_heads;
  int first_column = blockIdx.x * kSliceColumns;

  /// Several blocks compute the same query and key, and one of them stores them.
  [[nodiscard]] __device__ bool stores_keys() const { return head == key_head && first_column == 0; }

  [[nodiscard]] __device__ int channel(int quad) const {
    if (quad >= kValueQuad) return (2 * op.key_heads + head) * kHead + first_column + (quad - kValueQuad) * kQuad;
    return (quad / kHeadQuads * op.key_heads + key_head) * kHead + quad % kHeadQuads * kQuad;
  }

  [[nodiscard]] __device__ float* history_row(int position) const { return op.history.of(sequence).row(position); }
  [[nodiscard]] __device__ float* log_row(unsigned position) const {
    return op.log + (sequence * ops::kLogRows + position % ops::kLogRows) * op.log_width();
  }
  [[nodiscard]] __device__ float* logged_key(int position) const { return log_row(position) + key_head * kHead; }
  [[nodiscard]] __device__ float* logged_updates(int position) const {
    return log_row(position) + (op.key_heads + head) * kHead + first_column;
  }
  [[nodiscard]] __device__ float& logged_decay(int position) const {
    return log_row(position)[(op.key_heads + op.value_heads) * kHead + head];
  }
};

/// A number for each of a thread's columns.
struct Pair {
  float at[kOwnColumns];
};

/// A thread's share of two columns of the state. Keys and queries stay in shared memory, for lack of registers.
/// Neighbouring lanes have the same share of different columns, so one read there serves them all.
class Share {
 public:
  __device__ __forceinline__ static int column(int which) {
    return (threadIdx.x / kWarp * kOwnColumns + which) * kInterleavedColumns + threadIdx.x % kInterleavedColumns;
  }

  /// Calls `work(own, stored)` for each quad. The first column's state begins at `state`.
  template <class Work>
  __device__ __forceinline__ void each(float4* state, Work work) {
#pragma unroll
    for (int which = 0; which < kOwnColumns; ++which) {
#pragma unroll
      for (int i = 0; i < kQuads; ++i)
        work(quads_[which][i], state[(which * kHeadQuads + place(i)) * kInterleavedColumns]);
    }
  }

  /// The whole columns' products with a key or a query.
  [[nodiscard]] __device__ __forceinline__ Pair read(const float4* vector) const {
    Pair totals;
#pragma unroll
    for (int which = 0; which < kOwnColumns; ++which) {
      const auto part = [&](int i) { return dot(quads_[which][i], vector[place(i)]); };
      totals.at[which] = (part(0) + part(1)) + (part(2) + part(3));
    }
#pragma unroll
    for (int lanes = kInterleavedColumns; lanes < kWarp; lanes *= 2) {
      for (float& total : totals.at) total += __shfl_xor_sync(kWholeWarp, total, lanes);
    }
    return totals;
  }

  /// Logged and new rows both come through here, so the bits do not depend on when a row is committed.
  __device__ __forceinline__ void advance(float decay, const float4* key, Pair updates) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
#pragma unroll
      for (int which = 0; which < kOwnColumns; ++which)
        quads_[which][i] = times_plus(key[place(i)], updates.at[which], times(quads_[which][i], decay));
    }
  }

 private:
  static constexpr int kQuads = kHeadQuads / kColumnLanes;

  __device__ __forceinline__ static int place(int i) {
    return i * kColumnLanes + threadIdx.x % kWarp / kInterleavedColumns;
  }

  float4 quads_[kOwnColumns][kQuads] = {};
};

/// Returns the state as of `position`, and stores it on the way as of `acknowledged`.
__device__ __forceinline__ Share replay_log(const Slice& slice, int committed, int acknowledged, int position) {
  __shared__ float4 keys[kWarps][kHeadQuads];  // each warp fetches a row
  __shared__ Columns updates[kWarps];
  __shared__ float decays[kWarps];

  float4* const stored =
      &quad_at(&state_at(slice.op, slice.sequence, slice.head, slice.first_column + Share::column(0), 0));
  Share state;
  if (committed > 0) state.each(stored, [](float4& own, const float4& from) { own = from; });

  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
#pragma unroll 1
  for (int first = committed; first < position; first += kWarps) {
    __syncthreads();
    if (first + warp < position) {
      copy_async(&keys[warp][lane], slice.logged_key(first + warp) + lane * kQuad);
      if (lane < kSliceQuads)
        copy_async(&updates[warp][lane * kQuad], slice.logged_updates(first + warp) + lane * kQuad);
      if (lane == 0) decays[warp] = slice.logged_decay(first + warp);
    }
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < min(kWarps, position - first); ++i) {
      state.advance(decays[i], keys[i], {updates[i][Share::column(0)], updates[i][Share::column(1)]});
      if (first + i + 1 == acknowledged) state.each(stored, [](const float4& own, float4& to) { to = own; });
    }
  }
  return state;
}

/// What a block works out for each row.
struct Results {
  Columns outputs[ops::kMaxStepRows];
  Columns updates[ops::kMaxStepRows];
  float decays[ops::kMaxStepRows];
  float strengths[ops::kMaxStepRows];
};

// A warp stores what later steps need of a row.

__device__ __forceinline__ void store_history(const Slice& slice, int position, const Row& inputs) {
  const int lane = threadIdx.x % kWarp;
  float* const history = slice.history_row(position);
  const auto keep = [&](int quad) { quad_at(history + slice.channel(quad)) = inputs[quad]; };
  if (lane < kSliceQuads) keep(kValueQuad + lane);
  if (!slice.stores_keys()) return;
  keep(lane);
  keep(kKeyQuad + lane);
}

__device__ __forceinline__ void store_log(const Slice& slice, int position, const Row& convolved, Columns& updates,
                                          float decay) {
  const int lane = threadIdx.x % kWarp;
  if (lane < kSliceQuads) quad_at(slice.logged_updates(position) + lane * kQuad) = quad_at(&updates[lane * kQuad]);
  if (slice.first_column == 0 && lane == 0) slice.logged_decay(position) = decay;
  if (slice.stores_keys()) quad_at(slice.logged_key(position) + lane * kQuad) = convolved[kKeyQuad + lane];
}

/// Blocks that can start beside a product kernel, which has half of the registers.
constexpr int kBesideProduct = 2;

/// Takes part blockIdx.z, which has `rows` rows.
__global__ void __launch_bounds__(kThreads, 2 * kBesideProduct)
    decode_rows(const __grid_constant__ ops::DeltaNet op, const ops::Step* step, int rows,
                const __grid_constant__ Handover handover, bool is_transparent) {
  if (is_transparent) let_next_start();
  __shared__ Handover::Memory handed;
  __shared__ Results results;
  __shared__ Convolution convolutions[kRowQuads];
  __shared__ float decay;
  __shared__ float alpha_bias;
  extern __shared__ Row window[];  // the inputs from kReach rows back, and then the convolved rows
  Row* const convolved = window + kReach + rows;

  const ops::Part part = step->parts[blockIdx.z];
  const Slice slice{op, part.sequence};
  const int first_row = blockIdx.z * rows;
  const int position = part.position;
  const int warp = __shfl_sync(kWholeWarp, threadIdx.x / kWarp, 0);
  const int lane = threadIdx.x % kWarp;
  const auto [own_row, quad] = Duty::of(warp, lane);
  const int channel = slice.channel(quad);
  const int first_output = slice.head * kHead + slice.first_column;

  if (own_row == 0) convolutions[quad] = {op, channel};
  if (threadIdx.x == 0) {
    decay = op.decay[slice.head];
    alpha_bias = op.alpha_bias[slice.head];
  }
  static_assert(kReach == kRowsAtOnce);
  if (const int past = position - kReach + own_row; own_row < kReach)
    copy_async(&window[own_row][quad], slice.history_row(max(past, 0)) + channel, past >= 0);
  Share state = replay_log(slice, part.committed, part.acknowledged, position);
  const float* const inputs = op.qkv + (first_row + own_row) * op.channels() + channel;
  const int gate = (first_row + min(lane, rows - 1)) * op.value_heads + slice.head;
  wait_for_inputs();
  if (rows == 0) return;

  float alpha = 0;
  float beta = 0;
  if (warp == kGateWarp) {
    alpha = op.alpha[gate];
    beta = op.beta[gate];
  }
#pragma unroll 1
  for (int row = own_row; row < rows; row += kRowsAtOnce)
    copy_async(&window[kReach + row][quad], inputs + (row - own_row) * op.channels());
  handover.ask(handed, first_row, first_output, rows);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();

  if (warp == kGateWarp && lane < rows) {
    results.decays[lane] = decay_factor(decay, alpha + alpha_bias);
    results.strengths[lane] = sigmoid(beta);
  }
#pragma unroll 1
  for (int row = own_row; row < rows; row += kRowsAtOnce) {
    float4 result =
        convolutions[quad](window[row][quad], window[row + 1][quad], window[row + 2][quad], window[row + 3][quad]);
    if (warp < kValueWarp) result = unit_length(result);
    convolved[row][quad] = result;
  }
  handover.activate_gates(handed, rows);
  __syncthreads();

  Pair recalled = state.read(convolved[0] + kKeyQuad);
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    Pair updates;
    for (int which = 0; which < kOwnColumns; ++which) {
      const float value = reinterpret_cast<const float*>(convolved[row] + kValueQuad)[Share::column(which)];
      updates.at[which] = results.strengths[row] * fmaf(-results.decays[row], recalled.at[which], value);
      // All lanes of a column store the same values, which is quicker than a branch.
      results.updates[row][Share::column(which)] = updates.at[which];
    }
    state.advance(results.decays[row], convolved[row] + kKeyQuad, updates);
    const Pair outputs = state.read(convolved[row]);
    if (row + 1 < rows) recalled = state.read(convolved[row + 1] + kKeyQuad);
    for (int which = 0; which < kOwnColumns; ++which)
      results.outputs[row][Share::column(which)] = outputs.at[which] * kQueryScale;
  }
  __syncthreads();

  // The first warps hand over, so the last ones begin with the rest.
  handover.store(handed, results.outputs, first_row, first_output, rows);
#pragma unroll 1
  for (int task = kWarps - 1 - warp; task < 2 * rows; task += kWarps) {
    const int row = task / 2;
    if (task % 2 == 0) {
      store_history(slice, position + row, window[kReach + row]);
    } else {
      float* const out = op.out + (first_row + row) * op.value_heads * kHead + first_output;
      if (lane < kSliceQuads) quad_at(out + lane * kQuad) = quad_at(&results.outputs[row][lane * kQuad]);
      store_log(slice, position + row, convolved[row], results.updates[row], results.decays[row]);
    }
  }
}

}  // namespace

void decode(Launcher& launcher, const ops::Batch& batch, const ops::DeltaNet& op) {
  const int rows = batch.part_rows();
  const Grid grid{dim3(kHead / kSliceColumns, op.value_heads, batch.parts), dim3(kThreads),
                  (kReach + 2 * rows) * sizeof(Row)};
  auto* const rounded =
      launcher.scratch<RoundedGroup>(static_cast<size_t>(batch.rows) * op.value_heads * kHead / quant::kGroup);
  const Handover handover = plan_handover(launcher, batch, op, rounded);
  queue(launcher, decode_rows, grid, op, batch.step, rows, handover, rows > 0 && launcher.is_before_product());
  launcher.set_wake({.rounded = handover.rounded});
}

}  // namespace headway::cuda::deltanet
