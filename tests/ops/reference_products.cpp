#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference.h"
#include "reference_math.h"

namespace headway::op_test::reference {
namespace {

std::vector<double> matrix_row(const Memory& host, const ops::Matrix& matrix, size_t row) {
  std::vector<float> values(matrix.cols);
  quant::decode(matrix.format, host.initial(matrix.data) + row * matrix.row_bytes(), values);
  return {values.begin(), values.end()};
}

Table multiply(const Memory& host, const ops::Matrix& matrix, const Table& x) {
  Table y(x.rows, matrix.rows);
  for (int i = 0; i < matrix.rows; ++i) {
    const std::vector<double> weights = matrix_row(host, matrix, i);
    for (size_t row = 0; row < x.rows; ++row) y[row][i] = dot(weights, x[row]);
  }
  return y;
}

Table prepare(const Memory& host, const ops::Input& input, int rows) {
  Table x(host.initial(input.values), rows, input.width);
  for (int row = 0; row < rows; ++row) normalize(host, input.norm, x[row]);
  if (const float* gate = host.initial(input.gate)) {
    for (size_t i = 0; i < x.values.size(); ++i) x.values[i] *= activate(input.activation, gate[i]);
  }
  return x;
}

Table add_to_residual(const Memory& host, const ops::Residual& residual, const Table& y, bool replaces = false) {
  Table sum(host.initial(residual.values), y.rows, residual.streams * y.width);
  if (replaces) std::ranges::fill(sum.values, 0);
  const float* weights = host.initial(residual.weights);
  for (size_t row = 0; row < y.rows; ++row) {
    for (int stream = 0; stream < residual.streams; ++stream) {
      const double weight = weights == nullptr ? 1 : weights[row * residual.streams + stream];
      add_scaled(sum[row].subspan(stream * y.width, y.width), weight, y[row]);
    }
  }
  return sum;
}

/// Each expert's weight for each row, which is 0 if it is not used.
Table route(const Memory& host, const ops::Experts& op, int rows) {
  const Table logits(host.initial(op.logits), rows, op.count);
  Table weights(rows, op.count);
  for (int row = 0; row < rows; ++row) {
    std::vector<int> best(op.count);
    std::iota(best.begin(), best.end(), 0);
    std::ranges::stable_sort(best, [&](int a, int b) { return logits[row][a] > logits[row][b]; });
    best.resize(op.used);
    double total = 0;
    for (const int expert : best) total += std::exp(logits[row][expert]);
    for (const int expert : best) weights[row][expert] = std::exp(logits[row][expert]) / total;
  }
  return weights;
}

Table run_expert(const Memory& host, const ops::Experts& op, int expert, const Table& x) {
  const auto own = [&](const ops::ExpertMatrices& matrices) {
    ops::Matrix matrix = matrices.first;
    matrix.data += expert * matrices.stride;
    return matrix;
  };
  const Table gate = multiply(host, own(op.gate), x);
  Table hidden = multiply(host, own(op.up), x);
  for (size_t i = 0; i < hidden.values.size(); ++i) hidden.values[i] *= activate(op.activation, gate.values[i]);
  return multiply(host, own(op.down), hidden);
}

}  // namespace

Expected compute(const Memory& host, const ops::Embed& op, int rows) {
  const Token* tokens = host.initial(op.texts.tokens);
  Table out(rows, static_cast<size_t>(op.copies) * op.per_row * op.table.cols);
  auto next = out.values.begin();
  for (int row = 0; row < rows; ++row) {
    for (int copy = 0; copy < op.copies; ++copy) {
      for (int i = row * op.per_row; i < (row + 1) * op.per_row; ++i) {
        next = std::ranges::copy(matrix_row(host, op.table, tokens == nullptr ? i : tokens[row]), next).out;
      }
    }
  }
  return {out};
}

Expected compute(const Memory& host, const ops::Project& op, int rows) {
  const Table x = prepare(host, op.input, rows);
  Expected outs;
  for (const ops::Projection& projection : op.projections) outs.push_back(multiply(host, projection.weights, x));
  return outs;
}

Expected compute(const Memory& host, const ops::ProjectAdd& op, int rows) {
  return {add_to_residual(host, op.residual, multiply(host, op.weights, prepare(host, op.input, rows)))};
}

Expected compute(const Memory& host, const ops::Mix& op, int rows) {
  const double n = op.streams;
  const Table normed = prepare(host, {.values = op.residual, .width = op.streams * op.width, .norm = op.norm}, rows);
  Table hidden = multiply(host, op.down, normed);
  for (double& value : hidden.values) value = silu(value / n);
  const Table gate = multiply(host, op.up, hidden);

  Table out(rows, op.width);
  for (int row = 0; row < rows; ++row) {
    for (size_t i = 0; i < normed.width; ++i) out[row][i % op.width] += sigmoid(gate[row][i]) * normed[row][i] / n;
  }
  if (op.inject.data == nullptr) return {out};

  Table stream_weights = multiply(host, op.inject, normed);
  for (double& value : stream_weights.values) value = 2 * sigmoid(value / n);
  return {out, stream_weights};
}

Expected compute(const Memory& host, const ops::Experts& op, int rows) {
  const Table x = prepare(host, op.input, rows);
  const Table weights = route(host, op, rows);
  Table y(rows, op.residual.width);
  for (int expert = 0; expert < op.count; ++expert) {
    std::vector<int> users;
    for (int row = 0; row < rows; ++row) {
      if (weights[row][expert] > 0) users.push_back(row);
    }
    if (users.empty()) continue;
    Table inputs(users.size(), x.width);
    for (size_t i = 0; i < users.size(); ++i) std::ranges::copy(x[users[i]], inputs[i].begin());
    const Table results = run_expert(host, op, expert, inputs);
    const double scale = op.scales != nullptr ? host.initial(op.scales)[expert] : 1;
    for (size_t i = 0; i < users.size(); ++i) add_scaled(y[users[i]], scale * weights[users[i]][expert], results[i]);
  }
  if (op.shared_down.data != nullptr) {
    const Table shared = multiply(host, op.shared_down, prepare(host, op.shared_input, rows));
    for (int row = 0; row < rows; ++row) add_scaled(y[row], sigmoid(host.initial(op.shared_logit)[row]), shared[row]);
  }
  return {add_to_residual(host, op.residual, y, op.replaces)};
}

}  // namespace headway::op_test::reference
