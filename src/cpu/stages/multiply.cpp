#include "cpu/stages/multiply.h"

#include <algorithm>
#include <vector>

#include "cpu/stages/prepared_input.h"

namespace headway::cpu {
namespace {

// A task reads little, so that the threads finish together. Each has a run of them, through which it streams.
constexpr size_t kMinTaskBytes = size_t{16} << 10;

// Enough rows of input that unpacking the weights again for the next ones costs little, and few enough for the L2
// cache.
constexpr int kMaxTaskRows = 128;

/// The rows of an input from `first` on.
struct Rows {
  const PreparedInput* input;
  int first;
};

/// The products of some rows with a whole matrix, cut by columns.
struct Sweep {
  Rows rows;
  simd::Patch whole;
  size_t row_bytes;
  int first_column;
  int task_columns;
  int first_task;
};

/// The tasks are too many to list, so each works out its own patch.
class Tasks {
 public:
  void add(Rows rows, int count, const ops::Projection& projection, int skipped) {
    const ops::Matrix& weights = projection.weights;
    const size_t row_bytes = weights.row_bytes();
    const int unit = quant::is_float(weights.format) ? simd::kFloatColumns : simd::kTile;
    const int columns = round_up(static_cast<int>(ceil_div(kMinTaskBytes, row_bytes)), unit);
    const simd::Patch whole{weights, count, row_of(projection.out, rows.first, weights.rows),
                            static_cast<size_t>(weights.rows)};
    sweeps_.push_back({rows, whole, row_bytes, skipped, columns, count_});
    count_ += ceil_div(weights.rows - skipped, columns);
  }

  [[nodiscard]] int count() const { return count_; }

  void run(int task, bool is_followed) const {
    const auto sweep = std::ranges::upper_bound(sweeps_, task, {}, &Sweep::first_task) - 1;
    const int column = sweep->first_column + (task - sweep->first_task) * sweep->task_columns;
    const int left = sweep->whole.weights.rows - column;
    simd::Patch patch = sweep->whole;
    patch.weights.data = row_of(patch.weights.data, column, sweep->row_bytes);
    patch.weights.rows = std::min(left, sweep->task_columns);
    patch.out += column;
    if (is_followed) {
      patch.next = left > sweep->task_columns ? row_of(patch.weights.data, sweep->task_columns, sweep->row_bytes)
                                              : sweep[1].whole.weights.data;
    }
    sweep->rows.input->multiply(patch, sweep->rows.first);
  }

 private:
  std::vector<Sweep> sweeps_;
  int count_ = 0;
};

}  // namespace

void multiply(std::span<const Product> products, const Context& context) {
  std::vector<PreparedInput> inputs;
  inputs.reserve(products.size());
  std::vector<Rows> rows;
  Tasks tasks;
  for (const Product& product : products) {
    const PreparedInput* input = &inputs.emplace_back(product, context.scratch);
    for (int row = 0; row < product.rows; ++row) rows.push_back({input, row});
    for (int first = 0; first < product.rows; first += kMaxTaskRows) {
      for (const ops::Projection& projection : product.projections) {
        tasks.add({input, first}, std::min(kMaxTaskRows, product.rows - first), projection, product.skipped);
      }
    }
  }

  context.pool.for_each(static_cast<int>(rows.size()),
                        [&](int index, Scratch& own) { rows[index].input->prepare(rows[index].first, own); });
  context.pool.for_each_turn(tasks.count(), [&](const Pool::Turn& turn) { tasks.run(turn.item, turn.is_followed); });
}

void multiply(const ops::Input& input, std::span<const ops::Projection> projections, const Context& context) {
  const Product product{input, context.batch.rows, nullptr, projections};
  multiply({&product, 1}, context);
}

}  // namespace headway::cpu
