// InjectPle, in two kernels because a row's convolution reads what earlier rows of the same pass produce.

#include "cuda/math.cuh"

namespace headway::cuda {
namespace {

constexpr int kThreads = 512;

/// One block for each row and stream: adds V to the residual, and leaves C in `normed`.
__global__ void __launch_bounds__(kThreads) gate_ple(ops::InjectPle op, float* normed) {
  __shared__ float partials[kThreads / kWarp];
  const int width = op.residual.width;
  const size_t at = (static_cast<size_t>(blockIdx.x) * gridDim.y + blockIdx.y) * width;
  const int channels = blockIdx.y * width;
  const float* value = op.value + static_cast<size_t>(blockIdx.x) * width;
  float* residual = op.residual.values + at;
  wait_for_inputs();

  float key_squares = 0;
  float query_squares = 0;
  float value_squares = 0;
  float product = 0;
#pragma unroll 5
  for (int i = threadIdx.x; i < width; i += kThreads) {
    const float key = op.key[at + i];
    key_squares += key * key;
    query_squares += residual[i] * residual[i];
    value_squares += value[i] * value[i];
    product += key * op.key_norm.weight[channels + i] * residual[i] * op.query_norm.weight[channels + i];
  }
  const float score = block_sum(product, partials) * rsqrtf(width) *
                      inverse_rms(block_sum(key_squares, partials), width, op.key_norm.epsilon) *
                      inverse_rms(block_sum(query_squares, partials), width, op.query_norm.epsilon);
  const float gate = sigmoid(score == 0 ? 0 : copysignf(sqrtf(fmaxf(fabsf(score), 1e-6F)), score));
  const float scale = inverse_rms(gate * gate * block_sum(value_squares, partials), width, op.conv_norm.epsilon);
#pragma unroll 5
  for (int i = threadIdx.x; i < width; i += kThreads) {
    const float gated = gate * value[i];
    normed[at + i] = gated * scale * op.conv_norm.weight[channels + i];
    residual[i] += gated;
  }
}

/// One thread for each row and channel of part blockIdx.z, which has `rows` rows.
/// A prefill pass may be longer than the history, so that the rows it stores would
/// overwrite those it reads; the few rows that read the history are therefore all given to the block that stores.
__global__ void __launch_bounds__(kThreads)
    convolve_ple(ops::InjectPle op, const float* normed, const ops::Step* step, int rows, int first_stored) {
  const int channels = op.history.width;
  const int channel = blockIdx.y * kThreads + threadIdx.x;
  const int position = step->parts[blockIdx.z].position;
  const ops::History history = op.history.of(step->parts[blockIdx.z].sequence);
  wait_for_inputs();
  if (channel >= channels) return;

  const auto own = [&](int row) { return static_cast<size_t>(blockIdx.z * rows + row) * channels + channel; };
  const int first = blockIdx.x == 0 ? 0 : op.history.reach + blockIdx.x - 1;
  const int last = blockIdx.x == 0 ? min(rows, op.history.reach) : first + 1;
  for (int row = first; row < last; ++row) {
    float sum = 0;
#pragma unroll
    for (int tap = 0; tap < ops::kConvTaps; ++tap) {
      const int source = row - (ops::kConvTaps - 1 - tap) * op.dilation;
      float input = 0;
      if (source >= 0) {
        input = normed[own(source)];
      } else if (position + source >= 0) {
        input = history.row(position + source)[channel];
      }
      sum = fmaf(op.conv[channel * ops::kConvTaps + tap], input, sum);
    }
    op.residual.values[own(row)] += silu(sum);
  }
  if (blockIdx.x != 0) return;
  for (int row = first_stored; row < rows; ++row) history.row(position + row)[channel] = normed[own(row)];
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::InjectPle& op) {
  const int channels = op.history.width;
  const int beyond_reach = max(0, batch.part_rows() - op.history.reach);
  auto* normed = launcher.scratch<float>(static_cast<size_t>(batch.rows) * channels);
  queue(launcher, gate_ple, {dim3(batch.rows, op.residual.streams), kThreads}, op, normed);
  queue(launcher, convolve_ple, {dim3(1 + beyond_reach, ceil_div(channels, kThreads), batch.parts), kThreads}, op,
        normed, batch.step, batch.part_rows(), batch.phase == ops::Phase::prefill ? beyond_reach : 0);
}

}  // namespace headway::cuda
