#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/stages/cache_heads.h"
#include "cpu/stages/operands.h"

namespace headway::cpu {
namespace {

// In decode, threads share a row by splitting what it sees. The splits depend on nothing but the row's own length.
constexpr int kMaxSplits = 32;
constexpr int kSplitUnit = 128;

/// A tile of the queries of one KV head, which are numbered by row and then by head, over one split of the entries.
struct Task {
  int kv_head;
  int first_query;
  int queries;
  int split;
};

/// The entries that a row sees, from `begin` up to `end`, cut into splits of `length` that start at `origin`.
struct Splits {
  Splits(int begin, int end, int most)
      : begin(begin),
        end(end),
        origin(begin / kSplitUnit * kSplitUnit),
        length(round_up(ceil_div(end - origin, most), kSplitUnit)) {}

  [[nodiscard]] int count() const { return ceil_div(end - origin, length); }
  [[nodiscard]] int edge(int split) const { return std::clamp(origin + split * length, begin, end); }

  int begin;
  int end;
  int origin;
  int length;
};

class AttentionPass {
 public:
  AttentionPass(const ops::Attention& op, const Context& context)
      : op_(op),
        context_(context),
        sharing_(op.heads / op.kv_heads),
        max_splits_(context.is_decode() ? kMaxSplits : 1),
        queries_(context.take_rows(static_cast<size_t>(op.heads) * op.head_size)),
        sums_(context.take_rows(static_cast<size_t>(op.heads) * max_splits_ * op.head_size)),
        totals_(context.take_rows<simd::SoftmaxTotal>(static_cast<size_t>(op.heads) * max_splits_)) {}

  void run() const {
    Pool& pool = context_.pool;
    pool.for_each(context_.batch.rows, [&](int row, Scratch& own) { prepare(row, own); });
    if (op_.queries == nullptr) return;
    const std::vector<Task> tasks = plan();
    pool.for_each(static_cast<int>(tasks.size()), [&](int task, Scratch& /*own*/) { attend(tasks[task]); });
    const int heads_per_item = context_.is_decode() ? 1 : op_.heads;
    pool.for_each(context_.batch.rows * op_.heads / heads_per_item, [&](int item, Scratch& /*own*/) {
      for (int head = item * heads_per_item; head < (item + 1) * heads_per_item; ++head) finish(head);
    });
  }

 private:
  // Below, a `head` is numbered through the whole batch.
  [[nodiscard]] const float* raw_query(int head) const {
    return row_of(op_.queries, op_.gated ? 2 * head : head, op_.head_size);
  }

  [[nodiscard]] size_t cache_offset(int kv_head, int place) const {
    return (static_cast<size_t>(kv_head) * op_.pages.positions() + place) * op_.head_size;
  }

  [[nodiscard]] simd::Visible visible(int row) const {
    if (op_.blocks == nullptr) return {};
    const int full = (context_.position(row) + 1) / ops::kIndexerBlock;
    return {row_of(op_.blocks, row, op_.keep), std::min(op_.keep, full), full * ops::kIndexerBlock};
  }

  [[nodiscard]] Splits splits(int row) const {
    const int end = visible(row).count_up_to(context_.position(row));
    return {op_.window > 0 ? std::max(0, end - op_.window) : 0, end, max_splits_};
  }

  void prepare(int row, Scratch& own) const {
    const int size = op_.head_size;
    const Rotation rotation(op_.rope, context_.position(row), own);
    if (op_.keys != nullptr) add_to_caches(row, rotation, own.take<float>(size));
    if (op_.queries == nullptr) return;
    for (int head = row * op_.heads; head < (row + 1) * op_.heads; ++head) {
      float* query = row_of(queries_, head, size);
      rotation.apply(op_.query_norm, raw_query(head), size, query);
      simd::kernels().scale(query, op_.scale, size, query);
      change_axes(op_.key_cache, std::span(query, size));
    }
  }

  void add_to_caches(int row, const Rotation& rotation, float* room) const {
    const simd::Kernels& kernels = simd::kernels();
    const int size = op_.head_size;
    const int place = op_.pages.place(context_.batch.part_of(row).sequence, context_.position(row));
    for (int kv_head = 0; kv_head < op_.kv_heads; ++kv_head) {
      const int input = row * op_.kv_heads + kv_head;
      rotation.apply(op_.key_norm, row_of(op_.keys, input, size), size, room);
      store_head(op_.key_cache, cache_offset(kv_head, place), std::span(room, size));
      const float* value = row_of(op_.values, input, size);
      if (op_.norm_values) {
        const float mean = kernels.dot(value, value, size) / static_cast<float>(size);
        kernels.scale(value, 1 / std::sqrt(mean + op_.key_norm.epsilon), size, room);
      } else {
        std::copy_n(value, size, room);
      }
      store_head(op_.value_cache, cache_offset(kv_head, place), std::span(room, size));
    }
  }

  [[nodiscard]] std::vector<Task> plan() const {
    const bool rows_share_tiles = !context_.is_decode() && op_.blocks == nullptr;
    const int tile = rows_share_tiles ? simd::kTile : sharing_;
    const int queries = context_.batch.rows * sharing_;
    std::vector<Task> tasks;
    for (int kv_head = 0; kv_head < op_.kv_heads; ++kv_head) {
      for (int first = 0; first < queries; first += tile) {
        for (int split = 0; split < splits(first / sharing_).count(); ++split) {
          tasks.push_back({kv_head, first, std::min(tile, queries - first), split});
        }
      }
    }
    return tasks;
  }

  void attend(const Task& task) const {
    const int first_row = task.first_query / sharing_;
    simd::QueryTile tile{op_.key_cache,      op_.value_cache, cache_offset(task.kv_head, 0),
                         op_.head_size,      op_.pages,       context_.batch.part_of(first_row).sequence,
                         visible(first_row), task.queries};
    for (int lane = 0; lane < task.queries; ++lane) {
      const int row = (task.first_query + lane) / sharing_;
      const int head = row * op_.heads + task.kv_head * sharing_ + (task.first_query + lane) % sharing_;
      const int partial = head * max_splits_ + task.split;
      const Splits seen = splits(row);
      tile.queries[lane] = {row_of(queries_, head, op_.head_size), seen.edge(task.split), seen.edge(task.split + 1),
                            row_of(sums_, partial, op_.head_size), totals_ + partial};
    }
    simd::kernels().attend(tile);
  }

  /// Joins the splits and applies the gate.
  void finish(int head) const {
    const simd::Kernels& kernels = simd::kernels();
    const int size = op_.head_size;
    const std::span totals(row_of(totals_, head, max_splits_), splits(head / op_.heads).count());
    const float top = std::ranges::max(totals, {}, &simd::SoftmaxTotal::top).top;
    float* out = row_of(op_.out, head, size);
    std::fill_n(out, size, 0.0F);
    float mass = 0;
    for (size_t split = 0; split < totals.size(); ++split) {
      const float fade = std::exp(totals[split].top - top);
      mass += fade * totals[split].mass;
      kernels.add_scaled(row_of(sums_, static_cast<size_t>(head) * max_splits_ + split, size), fade, size, out);
    }
    kernels.scale(out, 1 / mass, size, out);
    change_axes(op_.value_cache, std::span(out, size));
    if (op_.gated) kernels.gate(out, raw_query(head) + size, ops::Activation::sigmoid, size, out);
  }

  const ops::Attention& op_;
  const Context& context_;
  int sharing_;  // heads for each KV head
  int max_splits_;
  float* queries_;              // [rows][heads][head_size]
  float* sums_;                 // [rows][heads][max_splits][head_size]
  simd::SoftmaxTotal* totals_;  // [rows][heads][max_splits]
};

}  // namespace

void execute(const ops::Attention& op, const Context& context) { AttentionPass(op, context).run(); }

}  // namespace headway::cpu
