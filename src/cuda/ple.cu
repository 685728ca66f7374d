// InjectPle, in two kernels because a row's convolution reads what earlier rows of the same pass produce.

#include <algorithm>

#include "cuda/row_part.cuh"

namespace headway::cuda {
namespace {

/// One block for each row and stream: adds V to the residual, and leaves C in `normed`.
__global__ void __launch_bounds__(RowPart::kMaxThreads) gate_ple(ops::InjectPle op, float* normed) {
  __shared__ float partials[RowPart::kMaxThreads / kWarp];
  const int width = op.residual.width;
  const size_t at = (static_cast<size_t>(blockIdx.x) * gridDim.y + blockIdx.y) * width;
  const int channels = blockIdx.y * width;
  RowPart both_weights(op.key_norm.weight, channels, width);
  both_weights.scale(1, {op.query_norm.weight, static_cast<size_t>(channels), width});
  const RowPart conv_weights(op.conv_norm.weight, channels, width);
  wait_for_inputs();

  RowPart key(op.key, at, width);
  RowPart residual(op.residual.values, at, width);
  RowPart value(op.value, static_cast<size_t>(blockIdx.x) * width, width);
  const float key_factor = inverse_rms(block_sum(key.dot(key), partials), width, op.key_norm.epsilon);
  const float query_factor = inverse_rms(block_sum(residual.dot(residual), partials), width, op.query_norm.epsilon);
  key.scale(key_factor, both_weights);
  const float score = block_sum(key.dot(residual), partials) * query_factor * rsqrtf(width);
  const float gate = sigmoid(score == 0 ? 0 : copysignf(sqrtf(fmaxf(fabsf(score), 1e-6F)), score));
  residual.add(value, gate);
  residual.store(op.residual.values + at, width);
  const float squares = gate * gate * block_sum(value.dot(value), partials);
  value.scale(gate * inverse_rms(squares, width, op.conv_norm.epsilon), conv_weights);
  value.store(normed + at, width);
}

constexpr int kTileChannels = kWarp * kQuad;

/// A block takes kTileChannels channels of blockDim.y rows of part blockIdx.z, which has `rows` rows.
/// A prefill pass may be longer than the history, so that the rows it stores would overwrite those it reads. So the
/// first block has all the rows that read the history, and is the one that stores.
__global__ void __launch_bounds__(kWarp* kWarp)
    convolve_ple(ops::InjectPle op, const float* normed, const ops::Step* step, int rows, int first_stored,
                 bool is_transparent) {
  if (is_transparent) let_next_start();
  static_assert(ops::kConvTaps == kQuad);
  const int channels = op.history.width;
  const int channel = blockIdx.y * kTileChannels + threadIdx.x * kQuad;
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const int position = step->parts[blockIdx.z].position;
  const ops::History history = op.history.of(step->parts[blockIdx.z].sequence);
  const auto at = [&](int own) { return static_cast<size_t>(blockIdx.z * rows + own) * channels + channel; };
  float4 taps[kQuad];  // of each channel
#pragma unroll
  for (int i = 0; i < kQuad; ++i) taps[i] = quad_at(op.conv + (channel + i) * ops::kConvTaps);
  wait_for_inputs();

  if (row < rows) {
    float4 inputs[ops::kConvTaps];
#pragma unroll
    for (int tap = 0; tap < ops::kConvTaps; ++tap) {
      const int source = row - (ops::kConvTaps - 1 - tap) * op.dilation;
      const float* from = source >= 0 ? normed + at(source) : history.row(max(position + source, 0)) + channel;
      inputs[tap] = position + source >= 0 ? quad_at(from) : float4{};
    }
    const auto output = [&](int i, float float4::* own) {
      return silu(dot(taps[i], {inputs[0].*own, inputs[1].*own, inputs[2].*own, inputs[3].*own}));
    };
    float4& residual = quad_at(op.residual.values + at(row));
    residual = times_plus({output(0, &float4::x), output(1, &float4::y), output(2, &float4::z), output(3, &float4::w)},
                          1, residual);
  }
  if (blockIdx.x != 0) return;
  __syncthreads();
  for (int stored = first_stored + row; stored < rows; stored += blockDim.y)
    quad_at(history.row(position + stored) + channel) = quad_at(normed + at(stored));
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::InjectPle& op) {
  const int channels = op.history.width;
  const int rows = batch.part_rows();
  const int block_rows = std::min(rows, op.history.reach);
  auto* normed = launcher.scratch<float>(static_cast<size_t>(batch.rows) * channels);
  queue(launcher, gate_ple, {dim3(batch.rows, op.residual.streams), dim3(RowPart::threads_for(op.residual.width))}, op,
        normed);
  queue(launcher, convolve_ple,
        {dim3(ceil_div(rows, block_rows), channels / kTileChannels, batch.parts), dim3(kWarp, block_rows)}, op, normed,
        batch.step, rows, batch.phase == ops::Phase::prefill ? rows - block_rows : 0, launcher.is_before_product());
}

}  // namespace headway::cuda
