#include <algorithm>
#include <cmath>

#include "reference.h"
#include "reference_math.h"

namespace headway::op_test::reference {
namespace {

using ops::kDeltaHead;

/// silu of the causal convolution of each channel.
Table convolve(const Table& x, const float* taps, int dilation) {
  Table y(x.rows, x.width);
  for (size_t t = 0; t < x.rows; ++t) {
    for (int tap = 0; tap < ops::kConvTaps; ++tap) {
      const size_t back = static_cast<size_t>(ops::kConvTaps - 1 - tap) * dilation;
      if (back > t) continue;
      for (size_t i = 0; i < x.width; ++i) y[t][i] += taps[i * ops::kConvTaps + tap] * x[t - back][i];
    }
  }
  for (double& value : y.values) value = silu(value);
  return y;
}

std::vector<double> to_length(std::span<const double> x, double target) {
  std::vector<double> scaled(x.size());
  add_scaled(scaled, target / std::sqrt(dot(x, x) + 1e-6), x);
  return scaled;
}

/// stateᵀ · x
std::vector<double> recall(const Table& state, std::span<const double> x) {
  std::vector<double> sum(state.width);
  for (size_t i = 0; i < state.rows; ++i) add_scaled(sum, x[i], state[i]);
  return sum;
}

double softplus(double x) { return std::log1p(std::exp(x)); }

}  // namespace

Expected compute(const Memory& host, const ops::DeltaNet& op, int rows) {
  const Table mixed = convolve(Table(host.initial(op.qkv), rows, op.channels()), host.initial(op.conv), 1);
  const Table alpha(host.initial(op.alpha), rows, op.value_heads);
  const Table beta(host.initial(op.beta), rows, op.value_heads);
  const auto head_of = [](auto row, size_t head) { return row.subspan(head * kDeltaHead, kDeltaHead); };

  Table out(rows, static_cast<size_t>(op.value_heads) * kDeltaHead);
  for (int head = 0; head < op.value_heads; ++head) {
    const int key_head = head % op.key_heads;
    Table state(kDeltaHead, kDeltaHead);  // [key][value]
    for (int t = 0; t < rows; ++t) {
      const auto query = to_length(head_of(mixed[t], key_head), 1 / std::sqrt(kDeltaHead));
      const auto key = to_length(head_of(mixed[t], op.key_heads + key_head), 1);
      const auto value = head_of(mixed[t], 2 * op.key_heads + head);
      const double rate = host.initial(op.decay)[head] * softplus(alpha[t][head] + host.initial(op.alpha_bias)[head]);
      const double retained = std::exp(rate);

      for (double& entry : state.values) entry *= retained;
      std::vector<double> update = recall(state, key);
      for (int j = 0; j < kDeltaHead; ++j) update[j] = sigmoid(beta[t][head]) * (value[j] - update[j]);
      for (int i = 0; i < kDeltaHead; ++i) add_scaled(state[i], key[i], update);
      std::ranges::copy(recall(state, query), head_of(out[t], head).begin());
    }
  }
  out.least_scale = rms(out.values);  // under strong decay a head gives little more than (k · q) u
  return {out};
}

Expected compute(const Memory& host, const ops::InjectPle& op, int rows) {
  const size_t width = op.residual.width;
  const size_t channels = op.residual.streams * width;
  const Table value(host.initial(op.value), rows, width);
  Table residual(host.initial(op.residual.values), rows, channels);
  Table key(host.initial(op.key), rows, channels);
  Table query = residual;

  Table gated(rows, channels);
  for (int t = 0; t < rows; ++t) {
    normalize(host, op.key_norm, key[t]);
    normalize(host, op.query_norm, query[t]);
    for (size_t start = 0; start < channels; start += width) {
      const double match = dot(key[t].subspan(start, width), query[t].subspan(start, width)) / std::sqrt(width);
      const double root = match == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(match), 1e-6)), match);
      add_scaled(gated[t].subspan(start, width), sigmoid(root), value[t]);
    }
  }
  Table normed = gated;
  for (int t = 0; t < rows; ++t) normalize(host, op.conv_norm, normed[t]);

  add_scaled(residual.values, 1, gated.values);
  add_scaled(residual.values, 1, convolve(normed, host.initial(op.conv), op.dilation).values);
  return {residual};
}

}  // namespace headway::op_test::reference
