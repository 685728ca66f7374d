#pragma once

// The arithmetic that several references share.

#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "memory.h"
#include "ops/operands.h"

namespace headway::op_test {

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double silu(double x) { return x * sigmoid(x); }
inline double gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

inline double activate(ops::Activation activation, double x) {
  return activation == ops::Activation::silu ? silu(x) : activation == ops::Activation::gelu ? gelu(x) : sigmoid(x);
}

inline double dot(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

inline double length(std::span<const double> x) { return std::sqrt(dot(x, x)); }

inline double rms(std::span<const double> x) { return length(x) / std::sqrt(x.size()); }

/// sum += factor · x
inline void add_scaled(std::span<double> sum, double factor, std::span<const double> x) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * x[i];
}

inline void normalize(const Memory& host, const ops::Norm& norm, std::span<double> row) {
  const float* weight = host.initial(norm.weight);
  if (weight == nullptr) return;
  for (size_t start = 0; start < row.size(); start += norm.group) {
    const auto group = row.subspan(start, norm.group);
    const double size = std::sqrt(dot(group, group) / norm.group + norm.epsilon);
    for (size_t i = 0; i < group.size(); ++i) group[i] *= weight[norm.shared ? i : start + i] / size;
  }
}

}  // namespace headway::op_test
