#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "cpu/stages/multiply.h"
#include "cpu/stages/operands.h"
#include "cpu/stages/ranking.h"

namespace headway::cpu {
namespace {

// Each row needs working memory for every expert that it uses, so a longer batch is taken in parts.
constexpr int kMaxRows = 1024;

struct Route {
  int expert;
  float weight;
  int slot;  // in the order of experts, so that the rows of each lie together
};

void route(std::span<const float> logits, std::span<Route> routes) {
  const std::vector<Ranked> best = highest(logits, static_cast<int>(routes.size()));
  float total = 0;
  for (size_t rank = 0; rank < routes.size(); ++rank) {
    routes[rank] = {best[rank].index, std::exp(best[rank].score - best[0].score), 0};
    total += routes[rank].weight;
  }
  for (Route& chosen : routes) chosen.weight /= total;
}

ops::Matrix matrix_of(const ops::ExpertMatrices& matrices, int place) {
  ops::Matrix matrix = matrices.first;
  matrix.data = row_of(matrix.data, place, matrices.stride);
  return matrix;
}

/// The op for `rows` rows from `first` on.
class ExpertPass {
 public:
  ExpertPass(const ops::Experts& op, const Context& context, int first, int rows)
      : op_(op),
        context_(context),
        first_(first),
        rows_(rows),
        routes_(static_cast<size_t>(rows) * op.used),
        picks_(routes_.size()),
        starts_(op.count + 1),
        outputs_(context.scratch.take<float>(routes_.size() * op.residual.width)),
        shared_outputs_(context.scratch.take<float>(has_shared() ? static_cast<size_t>(rows) * op.residual.width : 0)) {
  }

  void run() {
    context_.pool.for_each(rows_, [&](int row, Scratch& /*own*/) {
      route({row_of(op_.logits, first_ + row, op_.count), static_cast<size_t>(op_.count)}, routes_of(row));
    });
    group_by_expert();
    compute_outputs();
    context_.pool.for_each(rows_, [&](int row, Scratch& own) { add_up(row, own); });
  }

 private:
  [[nodiscard]] bool has_shared() const { return op_.shared_down.data != nullptr; }
  std::span<Route> routes_of(int row) { return {row_of(routes_.data(), row, op_.used), static_cast<size_t>(op_.used)}; }

  void group_by_expert() {
    for (const Route& chosen : routes_) ++starts_[chosen.expert + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<int> next = starts_;
    for (int row = 0; row < rows_; ++row) {
      for (Route& chosen : routes_of(row)) {
        chosen.slot = next[chosen.expert]++;
        picks_[chosen.slot] = first_ + row;
      }
    }
  }

  void compute_outputs() {
    const int hidden = op_.gate.first.rows;
    auto* gates = context_.scratch.take<float>(routes_.size() * hidden);
    auto* ups = context_.scratch.take<float>(routes_.size() * hidden);
    std::vector<std::array<ops::Projection, 3>> projections;
    projections.reserve(std::min<size_t>(routes_.size(), op_.count));
    std::vector<Product> widening;
    std::vector<Product> narrowing;

    const ops::Projection shared{op_.shared_down, shared_outputs_};
    if (has_shared()) {
      auto* rows = context_.scratch.take<int>(rows_);
      std::iota(rows, rows + rows_, first_);
      narrowing.push_back({op_.shared_input, rows_, rows, {&shared, 1}});
    }
    for (int expert = 0; expert < op_.count; ++expert) {
      const int slot = starts_[expert];
      const int rows = starts_[expert + 1] - slot;
      if (rows == 0) continue;
      float* gate = row_of(gates, slot, hidden);
      float* up = row_of(ups, slot, hidden);
      const int place = op_.places != nullptr ? op_.places[expert] : expert;
      projections.push_back({{{matrix_of(op_.gate, place), gate},
                              {matrix_of(op_.up, place), up},
                              {matrix_of(op_.down, place), row_of(outputs_, slot, op_.residual.width)}}});
      const std::span own = projections.back();
      const int host_rows = op_.host_sums != nullptr ? op_.host_rows[expert] : 0;  // which it may be filling in now
      widening.push_back({op_.input, rows, &picks_[slot], own.first(2), host_rows});
      narrowing.push_back({{up, hidden, {}, gate, op_.activation}, rows, nullptr, own.last(1)});
    }
    multiply(widening, context_);
    if (op_.host_sums != nullptr) take_host_sums(gates, ups);
    multiply(narrowing, context_);
  }

  void take_host_sums(float* gates, float* ups) const {
    const size_t hidden = op_.gate.first.rows;
    for (size_t choice = 0; choice < routes_.size(); ++choice) {
      const Route& chosen = routes_[choice];
      const int rows = op_.host_rows[chosen.expert];
      if (rows == 0) continue;
      std::copy_n(row_of(op_.host_sums, 2 * choice, hidden), rows, row_of(gates, chosen.slot, hidden));
      std::copy_n(row_of(op_.host_sums, 2 * choice + 1, hidden), rows, row_of(ups, chosen.slot, hidden));
    }
  }

  void add_up(int row, Scratch& own) {
    const simd::Kernels& kernels = simd::kernels();
    const int width = op_.residual.width;
    auto* sum = own.take<float>(width);
    std::fill_n(sum, width, 0.0F);
    for (const Route& chosen : routes_of(row)) {
      const float scale = op_.scales != nullptr ? op_.scales[chosen.expert] : 1;
      kernels.add_scaled(row_of(outputs_, chosen.slot, width), chosen.weight * scale, width, sum);
    }
    if (has_shared()) {
      kernels.add_scaled(row_of(shared_outputs_, row, width), sigmoid(op_.shared_logit[first_ + row]), width, sum);
    }
    const int channels = op_.residual.streams * width;
    if (op_.replaces) std::fill_n(row_of(op_.residual.values, first_ + row, channels), channels, 0.0F);
    add_to_residual(op_.residual, first_ + row, sum);
  }

  const ops::Experts& op_;
  const Context& context_;
  int first_;
  int rows_;
  std::vector<Route> routes_;  // [rows][used], in rank order
  std::vector<int> picks_;     // the row in each slot
  std::vector<int> starts_;    // each expert's first slot
  float* outputs_;             // [slots][width]
  float* shared_outputs_;      // [rows][width]
};

}  // namespace

void execute(const ops::Experts& op, const Context& context) {
  for (int first = 0; first < context.batch.rows; first += kMaxRows) {
    context.scratch.reset();
    ExpertPass(op, context, first, std::min(kMaxRows, context.batch.rows - first)).run();
  }
}

}  // namespace headway::cpu
