#include <algorithm>
#include <cmath>

#include "cpu/stages/operands.h"

namespace headway::cpu {
namespace {

using ops::kDeltaHead;
using simd::kDeltaColumns;

constexpr int kSlicesPerHead = kDeltaHead / kDeltaColumns;
constexpr int kSliceSize = kDeltaHead * kDeltaColumns;

// Heads of q, k or v that one task convolves.
constexpr int kHeadsPerTask = 8;

float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

/// The op whose first row is `row`, and whose first sequence is `sequence`.
ops::DeltaNet starting_at(ops::DeltaNet op, size_t row, int sequence) {
  op.qkv = row_of(op.qkv, row, op.channels());
  op.alpha = row_of(op.alpha, row, op.value_heads);
  op.beta = row_of(op.beta, row, op.value_heads);
  op.out = row_of(op.out, row * op.value_heads, kDeltaHead);
  op.history = op.history.of(sequence);
  op.state = row_of(op.state, sequence, op.state_size());
  op.log = row_of(op.log, sequence * ops::kLogRows, op.log_width());
  return op;
}

/// A row of the log.
struct LogEntry {
  LogEntry(const ops::DeltaNet& op, int position)
      : keys(row_of(op.log, position % ops::kLogRows, op.log_width())),
        updates(row_of(keys, op.key_heads, kDeltaHead)),
        decays(row_of(updates, op.value_heads, kDeltaHead)) {}

  float* keys;
  float* updates;
  float* decays;
};

class DeltaPass {
 public:
  DeltaPass(const ops::DeltaNet& op, const Context& context)
      : op_(op),
        context_(context),
        window_(op.history, op.qkv, context),
        heads_(op.channels() / kDeltaHead),
        mixed_(context.take_rows(op.channels())),
        gates_(context.take_rows<Gates>(op.value_heads)) {}

  void run() const {
    const int tasks = ceil_div(heads_, kHeadsPerTask);
    context_.pool.for_each(context_.batch.rows * tasks, [&](int item, Scratch& /*own*/) {
      const int first = item % tasks * kHeadsPerTask;
      for (int head = first; head < std::min(first + kHeadsPerTask, heads_); ++head) prepare(item / tasks, head);
    });
    window_.remember();
    context_.pool.for_each(op_.value_heads * kSlicesPerHead, [&](int slice, Scratch& own) { recur(slice, own); });
  }

 private:
  struct Gates {
    float decay;
    float beta;
  };

  /// Heads are numbered through q, k and v.
  [[nodiscard]] float* mixed(int row, int head) const {
    return row_of(mixed_, static_cast<size_t>(head) * context_.batch.rows + row, kDeltaHead);
  }
  [[nodiscard]] Gates& gates(int row, int value_head) const { return gates_[value_head * context_.batch.rows + row]; }

  void prepare(int row, int head) const {
    const simd::Kernels& kernels = simd::kernels();
    const int position = context_.position(row);
    const int channel = head * kDeltaHead;
    float* out = mixed(row, head);
    kernels.convolve(window_.taps(position, 1, channel), row_of(op_.conv, channel, ops::kConvTaps), kDeltaHead, out);

    if (const int value_head = head - 2 * op_.key_heads; value_head >= 0) {
      const int place = row * op_.value_heads + value_head;
      const float decay = std::exp(op_.decay[value_head] * softplus(op_.alpha[place] + op_.alpha_bias[value_head]));
      gates(row, value_head) = {decay, sigmoid(op_.beta[place])};
      if (context_.is_decode()) LogEntry(op_, position).decays[value_head] = decay;
      return;
    }
    const bool is_query = head < op_.key_heads;
    const float squares = (kernels.dot(out, out, kDeltaHead) + 1e-6F) * (is_query ? kDeltaHead : 1.0F);
    kernels.scale(out, 1 / std::sqrt(squares), kDeltaHead, out);
    if (!is_query && context_.is_decode()) {
      std::copy_n(out, kDeltaHead, row_of(LogEntry(op_, position).keys, head - op_.key_heads, kDeltaHead));
    }
  }

  /// Takes some columns of one head through the logged positions and then the batch.
  void recur(int slice, Scratch& own) const {
    const simd::Kernels& kernels = simd::kernels();
    const ops::Part& part = context_.batch.part_of(0);
    const int head = slice / kSlicesPerHead;
    const int key_head = head % op_.key_heads;
    const int column = slice * kDeltaColumns;

    float* state = row_of(op_.state, slice, kSliceSize);
    const auto replay = [&](int begin, int end) {
      for (int position = begin; position < end; ++position) {
        const LogEntry entry(op_, position);
        kernels.delta_replay(state, row_of(entry.keys, key_head, kDeltaHead), entry.updates + column,
                             entry.decays[head]);
      }
    };
    if (part.committed == 0) std::fill_n(state, kSliceSize, 0.0F);
    replay(part.committed, part.acknowledged);
    if (context_.is_decode()) {
      auto* copy = own.take<float>(kSliceSize);
      std::copy_n(state, kSliceSize, copy);
      state = copy;
    }
    replay(part.acknowledged, part.position);

    auto* unlogged = own.take<float>(kDeltaColumns);
    for (int row = 0; row < context_.batch.rows; ++row) {
      const simd::DeltaInput input{mixed(row, key_head), mixed(row, op_.key_heads + key_head),
                                   mixed(row, 2 * op_.key_heads + head) + column % kDeltaHead, gates(row, head).decay,
                                   gates(row, head).beta};
      float* update = context_.is_decode() ? LogEntry(op_, context_.position(row)).updates + column : unlogged;
      kernels.delta_step(state, input, update, row_of(op_.out, row * op_.value_heads, kDeltaHead) + column);
    }
  }

  const ops::DeltaNet& op_;
  const Context& context_;
  Window window_;
  int heads_;
  float* mixed_;  // [heads][rows][kDeltaHead], after the convolution and the norms
  Gates* gates_;  // [value_heads][rows]
};

}  // namespace

void execute(const ops::DeltaNet& op, const Context& context) {
  for_each_part(context, [&](int first_row, const Context& alone) {
    const ops::DeltaNet own = starting_at(op, first_row, alone.batch.part_of(0).sequence);
    DeltaPass(own, alone).run();
  });
}

}  // namespace headway::cpu
