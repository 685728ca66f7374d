// The CPU gains nothing from a cache of experts. It has one so that the host's side of it can be tested without a GPU.

#include <algorithm>
#include <atomic>
#include <ranges>
#include <vector>

#include "cpu/stages/operands.h"
#include "cpu/stages/ranking.h"

namespace headway::cpu {
namespace {

class Load {
 public:
  Load(const ops::LoadExperts& op, const Context& context)
      : op_(op),
        context_(context),
        ledger_(*op.ledger),
        misses_(ledger_.misses),
        filled_(std::atomic_ref(ledger_.filled).load()),
        wanted_(op.count) {}

  void run() {
    context_.is_decode() ? assign_slots() : assign_spare_room();
    const bool calls = op_.is_staged || misses_.shared > 0;
    for (int first = 0; first < misses_.count && ledger_.broken == 0; first += op_.round_size()) {
      if (calls) call_host(first);
      if (op_.is_staged) await_host(op_.desk.call->staged);
      if (ledger_.broken == 0) copy(first);
      if (calls) await_host(op_.desk.call->answered);
    }
    if (ledger_.broken != 0) {
      context_.batch.step->poisoned = 1;
    } else if (misses_.shared > 0) {
      std::copy_n(op_.desk.sums, context_.batch.rows * op_.used * 2 * op_.sources[0].first.rows, op_.share.sums);
      op_.share.adapt(misses_.count, /*host_was_late=*/ledger_.clock % 3 == 0);  // nothing is timed here
    }
  }

 private:
  /// Returns the chosen experts that have no whole slot.
  std::vector<int> find_chosen() {
    for (int row = 0; row < context_.batch.rows; ++row) {
      const std::vector<Ranked> best = highest({row_of(op_.logits, row, op_.count), wanted_.size()}, op_.used);
      for (int rank = 0; rank < op_.used; ++rank) {
        wanted_[best[rank].index] = true;
        if (context_.is_decode()) misses_.chosen[row * op_.used + rank] = best[rank].index;
      }
    }
    std::vector<int> absent;
    for (int expert = 0; expert < op_.count; ++expert) {
      if (!wanted_[expert]) continue;
      ++context_.batch.step->usage.experts;
      if (const int slot = op_.find(expert, filled_); slot < 0) {
        absent.push_back(expert);
      } else if (context_.is_decode()) {
        op_.books.standings[slot] = op_.standing_after_use(op_.books.standings[slot], ledger_.clock + 1);
      }
    }
    misses_.count = static_cast<int>(absent.size());
    context_.batch.step->usage.expert_misses += misses_.count;
    return absent;
  }

  void assign_slots() {
    const std::vector<int> absent = find_chosen();
    const ops::HostRows host_rows = op_.host_rows_of(misses_.count, ledger_.tickets - filled_);
    misses_.shared = host_rows.misses();
    const auto slots = std::views::iota(op_.pool.first_slot, op_.pool.first_slot + op_.pool.slots);
    const auto standing = [&](int slot) {
      const bool is_wanted = op_.is_among(wanted_, op_.books.owners[slot]);
      return is_wanted || op_.books.tickets[slot] > filled_ ? UINT64_MAX : op_.books.standings[slot];
    };
    for (int index = 0; index < misses_.count; ++index) {
      if (const int unfilled = op_.slot_of(absent[index]); unfilled >= 0) op_.books.release(unfilled);
      const int slot = std::ranges::min(slots, {}, standing);
      op_.books.release(slot);
      op_.admit(absent[index], slot, index, ledger_.clock + 1, ledger_.tickets, host_rows.of_miss(index));
    }
    ++ledger_.clock;
    ledger_.tickets += misses_.shared;
  }

  void assign_spare_room() {
    const int rows = context_.batch.rows;
    for (int slot = 0; slot < op_.spare(rows).lent_slots; ++slot) op_.books.release(slot);
    const std::vector<int> absent = find_chosen();
    misses_.shared = 0;
    for (int index = 0; index < misses_.count; ++index) {
      op_.list_miss(index, {absent[index], op_.place_of_spare(absent[index], rows)});
    }
  }

  void call_host(int first) {
    ops::ExpertCall& call = *op_.desk.call;
    call.layer = op_.layer;
    call.rows = context_.batch.rows;
    call.first = first;
    call.misses = misses_;
    const ops::Input& input = op_.share.input;
    auto* room = context_.scratch.take<float>(input.width);
    for (int row = 0; misses_.shared > 0 && row < call.rows; ++row) {
      std::copy_n(read_row(input, row, room), input.width, row_of(op_.desk.inputs, row, input.width));
    }
    ledger_.calls = ops::call_after(ledger_.calls);
    context_.flags.raise(call.called, ledger_.calls);
  }

  void await_host(const ops::Flag& flag) {
    if (ledger_.broken == 0 && context_.flags.await(flag, ledger_.calls, op_.patience) != ops::Wait::raised)
      ledger_.broken = 1;
  }

  void copy(int first) {
    context_.pool.for_each(std::min(misses_.count - first, op_.round_size()), [&](int item, Scratch& /*own*/) {
      const ops::ExpertMiss& miss = misses_.list[first + item];
      std::byte* slot = row_of(op_.arena, miss.place, ops::kPlaceBytes);
      for (int matrix = 0; matrix < 3; ++matrix) {
        const auto [start, skipped, bytes] = op_.extent(matrix, miss.host_rows);
        const std::byte* from = op_.is_staged ? op_.staged(first + item) + start : op_.source(matrix, miss.expert);
        std::copy(from + skipped, from + bytes, slot + start + skipped);
      }
    });
  }

  const ops::LoadExperts& op_;
  const Context& context_;
  ops::ExpertLedger& ledger_;
  ops::ExpertMisses& misses_;
  std::uint64_t filled_;
  std::vector<bool> wanted_;
};

}  // namespace

void execute(const ops::LoadExperts& op, const Context& context) { Load(op, context).run(); }

void execute(const ops::StreamExperts& /*op*/, const Context& /*context*/) {}

}  // namespace headway::cpu
