#include "bench/device/stage_work.h"

#include <algorithm>

#include "cpu/stages/ranking.h"

namespace headway::bench {
namespace {

size_t count_chosen(const ops::Experts& op, std::span<const float> logits) {
  std::set<int> chosen;
  for (; !logits.empty(); logits = logits.subspan(op.count)) {
    for (const cpu::Ranked& expert : cpu::highest(logits.first(op.count), op.used)) chosen.insert(expert.index);
  }
  return chosen.size();
}

struct Counter {
  const ops::Batch& batch;
  int position;
  std::span<const float> router_logits;
  StageWork counted;

  void multiply(const ops::Matrix& matrix) {
    if (matrix.data == nullptr) return;
    counted.work += product_work(matrix, batch.rows);
    counted.formats.insert(matrix.format);
  }

  void read_rows(const ops::Matrix& table, int each_row) {
    counted.work.bytes += static_cast<double>(table.row_bytes()) * each_row * batch.rows;
    counted.formats.insert(table.format);
  }

  /// What all rows see together. `seen` takes the number of positions up to a row's own.
  template <class Seen>
  [[nodiscard]] double over_rows(Seen seen) const {
    double sum = 0;
    for (int row = 0; row < batch.part_rows(); ++row) sum += seen(position + row + 1);
    return sum * batch.parts;
  }

  void operator()(const ops::Project& op) {
    for (const ops::Projection& projection : op.projections) multiply(projection.weights);
  }
  void operator()(const ops::ProjectAdd& op) { multiply(op.weights); }
  void operator()(const ops::Mix& op) {
    for (const ops::Matrix& matrix : {op.down, op.up, op.inject}) multiply(matrix);
  }
  void operator()(const ops::Embed& op) { read_rows(op.table, op.per_row); }
  void operator()(const ops::Join& op) { read_rows(op.table, 1); }

  void operator()(const ops::Rescore& op) {
    constexpr int kRows = 2 * ops::kRescoredRound;
    read_rows(op.weights, kRows);
    counted.work.operations = 2.0 * kRows * op.weights.cols * batch.rows;
  }

  void operator()(const ops::Experts& op) {
    const auto chosen = static_cast<double>(count_chosen(op, router_logits));
    for (const ops::Matrix& matrix : {op.gate.first, op.up.first, op.down.first}) {
      const Work one = product_work(matrix, batch.rows);
      counted.work += {one.bytes * chosen, one.operations * op.used};
      counted.formats.insert(matrix.format);
    }
    multiply(op.shared_down);
  }

  /// The state is read and written. A row decays it, multiplies it twice, and adds an outer product.
  void operator()(const ops::DeltaNet& op) {
    counted.work = {2.0 * sizeof(float) * op.state_size() * batch.parts, 7.0 * op.state_size() * batch.rows};
  }

  void operator()(const ops::SelectBlocks& op) {
    if (op.queries == nullptr) return;
    const auto blocks = [](int positions) { return positions / ops::kIndexerBlock; };
    counted.work = {1.0 * sizeof(ops::Half) * ops::kIndexerHead * blocks(position + batch.part_rows()) * batch.parts,
                    2.0 * ops::kIndexerHead * op.heads * over_rows(blocks)};
  }

  /// A part's rows are taken to read the same positions, as far as they can.
  void operator()(const ops::Attention& op) {
    if (op.queries == nullptr) return;
    const auto seen = [&](int positions) {
      if (op.blocks != nullptr)
        return std::min(positions, op.keep * ops::kIndexerBlock + positions % ops::kIndexerBlock);
      return op.window > 0 ? std::min(positions, op.window) : positions;
    };
    const int read = seen(position + 1) + batch.part_rows() - 1;
    for (const ops::Cache& cache : {op.key_cache, op.value_cache}) {
      const auto head_bytes = static_cast<double>(quant::bytes_for(cache.format, op.head_size));
      counted.work += {head_bytes * op.kv_heads * read * batch.parts, 2.0 * op.head_size * op.heads * over_rows(seen)};
      counted.formats.insert(cache.format);
    }
  }

  /// The others have only activations, or use the bus.
  template <class Op>
  void operator()(const Op& /*op*/) {}
};

}  // namespace

StageWork count_work(const ops::Stage& stage, int position, std::span<const float> router_logits) {
  Counter counter{stage.batch, position, router_logits};
  std::visit(counter, stage.op);
  return counter.counted;
}

}  // namespace headway::bench
