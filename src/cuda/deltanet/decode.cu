// DeltaNet row by row. The value columns of a state do not affect each other, so a block takes a slice of one head's
// columns and keeps it in registers. All that does not need the new rows happens before the wait.

#include "cuda/deltanet/common.cuh"
#include "cuda/deltanet/handover.cuh"
#include "cuda/deltanet/phases.h"
#include "cuda/deltanet/waves.cuh"

namespace headway::cuda::deltanet {
namespace {

constexpr int kSliceColumns = quant::kGroup;
constexpr int kColumnLanes = kWarp / kInterleavedColumns;
constexpr int kThreads = kSliceColumns * kColumnLanes;
constexpr int kSliceQuads = kSliceColumns / kQuad;

/// A block needs these channels of a row, in quads: its query, its key, and its slice of the values.
constexpr int kKeyQuad = kHeadQuads;
constexpr int kValueQuad = 2 * kHeadQuads;
constexpr int kRowQuads = kValueQuad + kSliceQuads;
using Row = float4[kRowQuads];

/// Each team of threads convolves every other row. The first one's last warp has no channels, and takes the gates.
constexpr int kTeams = 2;
constexpr int kTeamThreads = kThreads / kTeams;
constexpr int kFirstGateThread = kTeamThreads - kWarp;
constexpr int kPrefetchingThread = kThreads - 1;
static_assert(kRowQuads <= kFirstGateThread && ops::kMaxStepRows <= kWarp);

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

/// A lane's share of a key, a query or a column of the state. Neighbouring lanes have the same share of different
/// columns, so shared memory serves them with one read.
struct Share {
  static constexpr int kQuads = kHeadQuads / kColumnLanes;

  __device__ __forceinline__ static int column() {
    return threadIdx.x / kWarp * kInterleavedColumns + threadIdx.x % kInterleavedColumns;
  }
  __device__ __forceinline__ static int part() { return threadIdx.x % kWarp / kInterleavedColumns; }

  /// The whole vector's quads lie `stride` apart.
  __device__ __forceinline__ static Share of(const float4* whole, int stride = 1) {
    Share share;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) share.quads[i] = whole[(i * kColumnLanes + part()) * stride];
    return share;
  }

  __device__ __forceinline__ void store(float4* whole, int stride) const {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) whole[(i * kColumnLanes + part()) * stride] = quads[i];
  }

  /// The whole column's product with a key or a query.
  [[nodiscard]] __device__ __forceinline__ float read(const Share& vector) const {
    float sums[kQuads];
#pragma unroll
    for (int i = 0; i < kQuads; ++i) sums[i] = dot(quads[i], vector.quads[i]);
    float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
#pragma unroll
    for (int lanes = kInterleavedColumns; lanes < kWarp; lanes *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, lanes);
    return sum;
  }

  /// Logged and new rows both come through here, so the bits do not depend on when a row is committed.
  __device__ __forceinline__ void advance(float decay, const Share& key, float update) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) quads[i] = times_plus(key.quads[i], update, times(quads[i], decay));
  }

  float4 quads[kQuads] = {};
};

/// Returns the state as of `position`, and stores it on the way as of `acknowledged`.
__device__ __forceinline__ Share replay_log(const Slice& slice, int committed, int acknowledged, int position) {
  __shared__ float4 keys[ops::kLogRows][kHeadQuads];
  __shared__ alignas(float4) float updates[ops::kLogRows][kSliceColumns];
  __shared__ float decays[ops::kLogRows];

  float4* const stored =
      &quad_at(&state_at(slice.op, slice.sequence, slice.head, slice.first_column + Share::column(), 0));
  Share state = committed > 0 ? Share::of(stored, kInterleavedColumns) : Share{};

  const int logged = position - committed;
  const int lane = threadIdx.x % kWarp;
  for (int i = threadIdx.x / kWarp; i < logged; i += kThreads / kWarp) {
    copy_async(&keys[i][lane], slice.logged_key(committed + i) + lane * kQuad);
    if (lane < kSliceQuads) copy_async(&updates[i][lane * kQuad], slice.logged_updates(committed + i) + lane * kQuad);
  }
  commit_copies();
  if (threadIdx.x < logged) decays[threadIdx.x] = slice.logged_decay(committed + threadIdx.x);
  wait_for_copies<0>();
  __syncthreads();

#pragma unroll 1
  for (int i = 0; i < logged; ++i) {
    state.advance(decays[i], Share::of(keys[i]), updates[i][Share::column()]);
    if (committed + i + 1 == acknowledged) state.store(stored, kInterleavedColumns);
  }
  return state;
}

/// A warp stores a row, beginning with the warps that have no row to convolve.
__device__ __forceinline__ void store_history(const Slice& slice, int position, int rows, const Row* inputs) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int row = (kThreads - 1 - threadIdx.x) / kWarp; row < rows; row += kThreads / kWarp) {
    float* const history = slice.history_row(position + row);
    const auto keep = [&](int quad) { quad_at(history + slice.channel(quad)) = inputs[row][quad]; };
    if (lane < kSliceQuads) keep(kValueQuad + lane);
    if (!slice.stores_keys()) continue;
    keep(lane);
    keep(kKeyQuad + lane);
  }
}

/// Blocks that can start beside a product kernel, which has half of the registers.
constexpr int kBesideProduct = 2;

/// Takes part blockIdx.z, which has `rows` rows.
__global__ void __launch_bounds__(kThreads, 2 * kBesideProduct)
    decode_rows(const __grid_constant__ ops::DeltaNet op, const ops::Step* step, int rows,
                const __grid_constant__ Handover handover, const __grid_constant__ Waves waves, bool is_transparent) {
  if (is_transparent) let_next_start();
  __shared__ Handover::Memory handed;
  __shared__ Columns results[ops::kMaxStepRows];
  extern __shared__ Row window[];  // the inputs from kReach rows back, and then the convolved rows
  __shared__ float decays[ops::kMaxStepRows];
  __shared__ float decay;
  __shared__ float alpha_bias;
  __shared__ float strengths[ops::kMaxStepRows];
  Row* const convolved = window + kReach + rows;

  const ops::Part part = step->parts[blockIdx.z];
  const Slice slice{op, part.sequence};
  const int first_row = blockIdx.z * rows;
  const int position = part.position;
  const int team = threadIdx.x / kTeamThreads;
  const int quad = threadIdx.x % kTeamThreads;
  const bool has_channels = quad < kRowQuads;
  const bool logs_key = quad >= kKeyQuad && quad < kValueQuad && slice.stores_keys();
  const int channel = has_channels ? slice.channel(quad) : 0;
  const int first_output = slice.head * kHead + slice.first_column;
  const unsigned gate_row = threadIdx.x - kFirstGateThread;

  const Convolution convolve(op, channel);
  if (gate_row == 0) {
    decay = op.decay[slice.head];
    alpha_bias = op.alpha_bias[slice.head];
  }
  for (int i = team; has_channels && i < kReach; i += kTeams) {
    const int past = position - kReach + i;
    copy_async(&window[i][quad], slice.history_row(max(past, 0)) + channel, past >= 0);
  }
  Share state = replay_log(slice, part.committed, part.acknowledged, position);
  if (threadIdx.x == kPrefetchingThread) waves.prefetch_state(op, step);
  wait_for_inputs();
  if (rows == 0) return;

#pragma unroll 1
  for (int row = team; has_channels && row < rows; row += kTeams) {
    copy_async(&window[kReach + row][quad], op.qkv + (first_row + row) * op.channels() + channel);
  }
  handover.ask(handed, first_row, first_output, rows);
  commit_copies();
  const float alpha = gate_row < rows ? op.alpha[(first_row + gate_row) * op.value_heads + slice.head] : 0;
  const float beta = gate_row < rows ? op.beta[(first_row + gate_row) * op.value_heads + slice.head] : 0;
  wait_for_copies<0>();
  __syncthreads();

  if (threadIdx.x == kPrefetchingThread) waves.prefetch_weights();  // only now, or the inputs would queue behind
  if (gate_row < rows) {
    decays[gate_row] = decay_factor(decay, alpha + alpha_bias);
    strengths[gate_row] = sigmoid(beta);
    if (slice.first_column == 0) slice.logged_decay(position + gate_row) = decays[gate_row];
  }
#pragma unroll 1
  for (int row = team; has_channels && row < rows; row += kTeams) {
    float4 result = convolve(window[row][quad], window[row + 1][quad], window[row + 2][quad], window[row + 3][quad]);
    if (quad < kValueQuad) result = unit_length(result);
    convolved[row][quad] = result;
    if (logs_key) quad_at(slice.logged_key(position + row) + (quad - kKeyQuad) * kQuad) = result;
  }
  handover.activate_gates(handed, rows);
  store_history(slice, position, rows, window + kReach);
  __syncthreads();

  // A row's query and the next row's key read the same state, so their sums overlap.
  Share key = Share::of(convolved[0] + kKeyQuad);
  float recalled = state.read(key);
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    const float value = reinterpret_cast<const float*>(convolved[row] + kValueQuad)[Share::column()];
    const float update = strengths[row] * fmaf(-decays[row], recalled, value);
    state.advance(decays[row], key, update);
    key = Share::of(convolved[min(row + 1, rows - 1)] + kKeyQuad);
    recalled = state.read(key);
    const float result = state.read(Share::of(convolved[row])) * kQueryScale;
    // All lanes of a column store the same values, which is quicker than a branch.
    slice.logged_updates(position + row)[Share::column()] = update;
    results[row][Share::column()] = result;
  }
  __syncthreads();
#pragma unroll 1
  for (int row = (kThreads - 1 - threadIdx.x) / kWarp; row < rows; row += kThreads / kWarp) {
    const int column = threadIdx.x % kWarp;
    op.out[(first_row + row) * op.value_heads * kHead + first_output + column] = results[row][column];
  }
  handover.store(handed, results, first_row, first_output, rows);
}

}  // namespace

void decode(Launcher& launcher, const ops::Batch& batch, const ops::DeltaNet& op) {
  const int rows = batch.part_rows();
  const Grid grid{dim3(kHead / kSliceColumns, op.value_heads, batch.parts), dim3(kThreads),
                  (kReach + 2 * rows) * sizeof(Row)};
  auto* const rounded =
      launcher.scratch<RoundedGroup>(static_cast<size_t>(batch.rows) * op.value_heads * grid.blocks.x);
  const Handover handover = plan_handover(launcher, batch, op, rounded);
  queue(launcher, decode_rows, grid, op, batch.step, rows, handover, plan_waves(launcher, grid.blocks, kBesideProduct),
        rows > 0 && launcher.is_before_product());
  launcher.set_wake({.rounded = handover.rounded});
}

}  // namespace headway::cuda::deltanet
