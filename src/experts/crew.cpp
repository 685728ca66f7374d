#include "experts/crew.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "cpu/caches.h"
#include "cpu/simd/prefetcher.h"
#include "os/memory.h"

namespace headway::experts {
namespace {

/// Longer than the gap between two layers that miss, since waking a thread takes longer than its share of a miss.
constexpr std::chrono::milliseconds kSpin{3};
constexpr std::chrono::milliseconds kGlance{5};
constexpr size_t kStagingBytes = size_t{64} << 10;

std::chrono::microseconds spin_for(const ops::Device& device) {
  return device.is_host() ? cpu::Pool::kUsualSpin : kSpin;
}

}  // namespace

Crew::Crew(ops::Device& device, std::span<const ops::LoadExperts> loads, int threads, bool may_be_on_disk)
    : device_(device),
      loads_(loads),
      desk_(loads.front().desk),
      may_be_on_disk_(may_be_on_disk),
      pool_(threads, spin_for(device)),
      filler_(device, &loads.front().ledger->filled, spin_for(device)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Crew::set_on_duty(bool on_duty) {
  const std::lock_guard lock(mutex_);
  on_duty_ = on_duty;
  changed_.notify_one();
}

void Crew::run(const std::stop_token& stop) {
  const auto await_duty = [&] {
    std::unique_lock lock(mutex_);
    return changed_.wait(lock, stop, [this] { return on_duty_; }) && !stop.stop_requested();
  };
  for (std::uint32_t serial = ops::call_after(0); await_duty();) {
    if (device_.await(desk_.call->called, serial, kGlance) != ops::Wait::raised) continue;
    const ops::LoadExperts& load = loads_[desk_.call->layer];
    std::uint32_t verdict = serial;
    try {
      answer(load, serial);
    } catch (const std::exception& error) {
      log::error("cannot supply missed experts: {}", error.what());
      verdict += ops::kAborted;
      device_.raise(desk_.call->staged, verdict);
    }
    device_.raise(desk_.call->answered, verdict);
    if (!fills_.empty()) start_filling(load);
    serial = ops::call_after(serial);
  }
}

void Crew::answer(const ops::LoadExperts& load, std::uint32_t serial) {
  const ops::ExpertCall& call = *desk_.call;
  const int end = std::min(call.misses.count, call.first + load.round_size());
  tasks_.clear();
  stagings_.clear();
  fills_.clear();
  for (int index = call.first; index < end; ++index) plan(load, index);
  if (may_be_on_disk_) advise();

  if (load.is_staged) {
    pool_.for_each(static_cast<int>(stagings_.size()), [&](int index, cpu::Scratch& /*own*/) {
      const auto& [to, from] = stagings_[index];
      std::memcpy(to, from.data(), from.size());
    });
    device_.raise(desk_.call->staged, serial);
  }
  if (tasks_.empty()) return;
  inputs_.resize(call.rows * load.share.input.width / quant::kGroup);  // not in a task that others wait for
  has_inputs_ = false;
  pool_.for_each_turn(static_cast<int>(tasks_.size()), [&](const cpu::Pool::Turn& turn) {
    if (!has_inputs_) await_inputs(turn.item);
    multiply(load, tasks_[turn.item], turn.is_followed ? tasks_[turn.item + 1].weights.data() : nullptr, turn.own);
  });
  filler_.submit(fills_, std::min(call.misses.shared, end) - call.first);
}

void Crew::advise() {
  pool_.for_each(static_cast<int>(stagings_.size() + tasks_.size()), [&](size_t index, cpu::Scratch& /*own*/) {
    os::advise_needed(index < stagings_.size() ? stagings_[index].from : tasks_[index - stagings_.size()].weights);
  });
}

void Crew::start_filling(const ops::LoadExperts& load) {
  filler_.wake();
  if (load.is_staged) return;  // the bus does not read these weights where they lie
  // The pool shares this loop as it did the last, so most rows come to the core that has them.
  pool_.for_each(static_cast<int>(tasks_.size()),
                 [&](int index, cpu::Scratch& /*own*/) { cpu::demote(tasks_[index].weights); });
}

void Crew::plan(const ops::LoadExperts& load, int index) {
  const auto [expert, place, host_rows] = desk_.call->misses.list[index];
  for (int matrix = 0; matrix < 3; ++matrix) {
    const auto [start, skipped, bytes] = load.extent(matrix, host_rows);
    const std::byte* source = load.source(matrix, expert);
    const size_t row_bytes = load.row_bytes[matrix];
    for (int row = 0; row * row_bytes < skipped; row += ops::kHostRowUnit) {
      tasks_.push_back({{source + row * row_bytes, ops::kHostRowUnit * row_bytes}, expert, matrix, row});
    }
    for (size_t at = skipped; load.is_staged && at < bytes; at += kStagingBytes) {
      stagings_.push_back({load.staged(index) + start + at, {source + at, std::min(kStagingBytes, bytes - at)}});
    }
    if (skipped == 0) continue;
    fills_.push_back({load.arena + place * ops::kPlaceBytes + start, {source, skipped}});
    multiplied_bytes_ += skipped;
  }
}

/// Whoever has the first task rounds them to int8. The others fetch their first weights meanwhile.
void Crew::await_inputs(int task) {
  if (task == 0) {
    cpu::simd::kernels().quantize(desk_.inputs, static_cast<int>(inputs_.size()), inputs_.data());
    has_inputs_ = true;
    return inputs_rounded_.ring();
  }
  const std::span weights = tasks_[task].weights;
  cpu::simd::Prefetcher(weights.data(), weights.size()).advance(weights.size());
  inputs_rounded_.wait(cpu::Pool::kUsualSpin, [this] { return has_inputs_.load(); });
}

void Crew::multiply(const ops::LoadExperts& load, const Task& task, const std::byte* next, cpu::Scratch& own) const {
  constexpr size_t kColumns = ops::kHostRowUnit;
  const ops::Matrix& whole = load.sources[task.matrix].first;
  const size_t groups = whole.cols / quant::kGroup;
  const std::span chosen(desk_.call->misses.chosen, static_cast<size_t>(desk_.call->rows) * load.used);

  // The rows that chose the expert are put together, so that its weights are unpacked once.
  auto* inputs = own.take<cpu::simd::InputGroup>(chosen.size() * groups);
  auto** targets = own.take<float*>(chosen.size());
  int rows = 0;
  for (size_t choice = 0; choice < chosen.size(); ++choice) {
    if (chosen[choice] != task.expert) continue;
    std::copy_n(&inputs_[choice / load.used * groups], groups, inputs + rows * groups);
    targets[rows++] = desk_.sums + (2 * choice + task.matrix) * whole.rows + task.first_row;
  }
  if (rows == 0) return;
  auto* sums = own.take<float>(rows * kColumns);
  cpu::simd::kernels().multiply_blocks(
      {{task.weights.data(), whole.format, whole.cols, kColumns}, rows, sums, kColumns, next}, inputs);
  for (int row = 0; row < rows; ++row) std::copy_n(sums + row * kColumns, kColumns, targets[row]);
}

}  // namespace headway::experts
