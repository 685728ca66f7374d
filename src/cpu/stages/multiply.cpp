#include "cpu/stages/multiply.h"

#include <algorithm>
#include <vector>

#include "cpu/stages/prepared_input.h"

namespace headway::cpu {
namespace {

// A task reads one stretch of weights: long enough to stream, short enough that the threads finish together.
constexpr size_t kMinTaskBytes = size_t{16} << 10;
constexpr size_t kMaxTaskBytes = size_t{256} << 10;
constexpr size_t kTasksPerThread = 8;

// Enough rows of input that unpacking the weights again for the next ones costs little, and few enough for the L2
// cache.
constexpr int kMaxTaskRows = 128;

/// The rows of an input from `first` on.
struct Rows {
  const PreparedInput* input;
  int first;
};

struct Task {
  Rows rows;
  simd::Patch patch;
};

size_t task_bytes(std::span<const Product> products, int threads) {
  size_t total = 0;
  for (const Product& product : products) {
    for (const ops::Projection& projection : product.projections) {
      total += projection.weights.rows * projection.weights.row_bytes();
    }
  }
  return std::clamp(total / (threads * kTasksPerThread), kMinTaskBytes, kMaxTaskBytes);
}

void add_tasks(Rows rows, int count, const ops::Projection& projection, size_t bytes, std::vector<Task>& tasks) {
  const ops::Matrix& whole = projection.weights;
  const size_t row_bytes = whole.row_bytes();
  const int columns = round_up(static_cast<int>(ceil_div(bytes, row_bytes)), simd::kTile);
  float* out = row_of(projection.out, rows.first, whole.rows);
  for (int column = 0; column < whole.rows; column += columns) {
    const ops::Matrix part{row_of(whole.data, column, row_bytes), whole.format, whole.cols,
                           std::min(columns, whole.rows - column)};
    tasks.push_back({rows, {part, count, out + column, static_cast<size_t>(whole.rows)}});
  }
}

}  // namespace

void multiply(std::span<const Product> products, const Context& context) {
  std::vector<PreparedInput> inputs;
  inputs.reserve(products.size());
  std::vector<Rows> to_prepare;
  std::vector<Task> tasks;
  const size_t bytes = task_bytes(products, context.pool.threads());
  for (const Product& product : products) {
    const PreparedInput* input = &inputs.emplace_back(product, context.scratch);
    for (int row = 0; row < product.rows; ++row) to_prepare.push_back({input, row});
    for (int first = 0; first < product.rows; first += kMaxTaskRows) {
      for (const ops::Projection& projection : product.projections) {
        add_tasks({input, first}, std::min(kMaxTaskRows, product.rows - first), projection, bytes, tasks);
      }
    }
  }

  context.pool.for_each(static_cast<int>(to_prepare.size()), [&](int index, Scratch& own) {
    to_prepare[index].input->prepare(to_prepare[index].first, own);
  });
  context.pool.for_each(static_cast<int>(tasks.size()), [&](int index, Scratch& /*own*/) {
    const Task& task = tasks[index];
    task.rows.input->multiply(task.patch, task.rows.first);
  });
}

void multiply(const ops::Input& input, std::span<const ops::Projection> projections, const Context& context) {
  const Product product{input, context.batch.rows, nullptr, projections};
  multiply({&product, 1}, context);
}

}  // namespace headway::cpu
