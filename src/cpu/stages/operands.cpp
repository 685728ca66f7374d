#include "cpu/stages/operands.h"

#include <algorithm>
#include <cmath>

namespace headway::cpu {

float sigmoid(float x) {
  float out = 1;
  simd::kernels().gate(&out, &x, ops::Activation::sigmoid, 1, &out);
  return out;
}

void normalize(const ops::Norm& norm, const float* values, int width, float* out) {
  if (norm.weight == nullptr) {
    if (out != values) std::copy_n(values, width, out);
    return;
  }
  const simd::Kernels& kernels = simd::kernels();
  for (int start = 0; start < width; start += norm.group) {
    const float mean = kernels.dot(values + start, values + start, norm.group) / static_cast<float>(norm.group);
    kernels.weigh(values + start, 1 / std::sqrt(mean + norm.epsilon), norm.weight + (norm.shared ? 0 : start),
                  norm.group, out + start);
  }
}

const float* read_row(const ops::Input& input, int row, float* room) {
  const float* values = row_of(input.values, row, input.width);
  if (input.norm.weight != nullptr) {
    normalize(input.norm, values, input.width, room);
    values = room;
  }
  if (input.gate != nullptr) {
    simd::kernels().gate(values, row_of(input.gate, row, input.width), input.activation, input.width, room);
    values = room;
  }
  return values;
}

void add_to_residual(const ops::Residual& residual, int row, const float* output) {
  for (int stream = row * residual.streams; stream < (row + 1) * residual.streams; ++stream) {
    const float weight = residual.weights != nullptr ? residual.weights[stream] : 1;
    simd::kernels().add_scaled(output, weight, residual.width, row_of(residual.values, stream, residual.width));
  }
}

Rotation::Rotation(const ops::Rope& rope, int position, Scratch& scratch)
    : rope_(rope), cosines_(scratch.take<float>(rope.pairs)), sines_(scratch.take<float>(rope.pairs)) {
  for (int pair = 0; pair < rope.pairs; ++pair) {
    const float angle = static_cast<float>(position) * rope.frequencies[pair];
    cosines_[pair] = std::cos(angle);
    sines_[pair] = std::sin(angle);
  }
}

void Rotation::apply(const ops::Norm& norm, const float* head, int size, float* out) const {
  normalize(norm, head, size, out);
  const int stride = rope_.adjacent ? 2 : 1;
  const int partner = rope_.adjacent ? 1 : rope_.pairs;
  for (int pair = 0; pair < rope_.pairs; ++pair, out += stride) {
    const float u = out[0];
    const float v = out[partner];
    out[0] = u * cosines_[pair] - v * sines_[pair];
    out[partner] = v * cosines_[pair] + u * sines_[pair];
  }
}

Window::Window(const ops::History& history, const float* rows, const Context& context)
    : history_(history),
      rows_(rows),
      first_(context.position(0)),
      count_(context.batch.rows),
      is_final_(!context.is_decode()) {
  if (first_ < history.reach) {
    zeros_ = context.scratch.take<float>(history.width);
    std::fill_n(zeros_, history.width, 0.0F);
  }
}

const float* Window::at(int position) const {
  if (position < 0) return zeros_;
  return position < first_ ? history_.row(position) : row_of(rows_, position - first_, history_.width);
}

simd::Taps Window::taps(int position, int dilation, int channel) const {
  simd::Taps taps;
  for (int tap = 0; tap < ops::kConvTaps; ++tap) {
    taps[tap] = at(position - (ops::kConvTaps - 1 - tap) * dilation) + channel;
  }
  return taps;
}

void Window::remember() const {
  for (int row = is_final_ ? std::max(0, count_ - history_.reach) : 0; row < count_; ++row) {
    std::copy_n(at(first_ + row), history_.width, history_.row(first_ + row));
  }
}

}  // namespace headway::cpu
