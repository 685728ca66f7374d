#include "experts/crew.h"

#include <algorithm>

#include "base/log.h"
#include "os/memory.h"

namespace headway::experts {
namespace {

/// Longer than the gap between two layers that miss, since waking a thread takes longer than its share of a miss.
constexpr std::chrono::milliseconds kSpin{3};
constexpr std::chrono::milliseconds kGlance{5};
constexpr size_t kStagedTaskBytes = size_t{64} << 10;

}  // namespace

Crew::Crew(ops::Device& device, std::span<const ops::LoadExperts> loads, int threads, bool may_be_on_disk)
    : device_(device),
      loads_(loads),
      desk_(loads.front().desk),
      may_be_on_disk_(may_be_on_disk),
      pool_(threads, device.is_host() ? cpu::Pool::kUsualSpin : kSpin),
      filler_(device, &loads.front().ledger->filled),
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
    std::uint32_t verdict = serial;
    try {
      answer();
    } catch (const std::exception& error) {
      log::error("cannot supply missed experts: {}", error.what());
      verdict += ops::kAborted;
    }
    device_.raise(desk_.call->answered[serial % 2], verdict);
    if (!fills_.empty()) filler_.wake();
    serial = ops::call_after(serial);
  }
}

void Crew::answer() {
  const ops::ExpertCall& call = *desk_.call;
  const ops::LoadExperts& load = loads_[call.layer];
  const int end = std::min(call.misses.count, call.first + load.round_size());
  const int shared = std::min(call.misses.shared, end) - call.first;
  tasks_.clear();
  fills_.clear();
  for (int index = call.first; index < end; ++index) plan(load, index);
  if (shared > 0) round_inputs(load.share.input.width);

  const auto tasks = static_cast<int>(tasks_.size());
  if (may_be_on_disk_) {
    pool_.for_each(
        tasks, [&](int index, cpu::Scratch& /*own*/) { os::advise_needed({tasks_[index].from, tasks_[index].bytes}); });
  }
  pool_.for_each_turn(tasks, [&](const cpu::Pool::Turn& turn) {
    const Task& task = tasks_[turn.item];
    const std::byte* next = turn.is_followed ? tasks_[turn.item + 1].from : nullptr;
    if (task.staged == nullptr) return multiply(load, task, next, turn.own);
    std::copy_n(task.from, task.bytes, task.staged);
  });
  if (shared > 0) filler_.submit(fills_, shared);
}

void Crew::plan(const ops::LoadExperts& load, int index) {
  const auto [expert, place, host_rows] = desk_.call->misses.list[index];
  for (int matrix = 0; matrix < 3; ++matrix) {
    const auto [start, skipped, bytes] = load.extent(matrix, host_rows);
    const std::byte* source = load.source(matrix, expert);
    const size_t row_bytes = load.row_bytes[matrix];
    for (int row = 0; row * row_bytes < skipped; row += ops::kHostRowUnit) {
      tasks_.push_back({source + row * row_bytes, ops::kHostRowUnit * row_bytes, nullptr, expert, matrix, row});
    }
    for (size_t at = skipped; load.is_staged && at < bytes; at += kStagedTaskBytes) {
      tasks_.push_back({source + at, std::min(kStagedTaskBytes, bytes - at), load.staged(index) + start + at});
    }
    if (skipped == 0) continue;
    fills_.push_back({load.arena + place * ops::kPlaceBytes + start, {source, skipped}});
    multiplied_bytes_ += skipped;
  }
}

void Crew::round_inputs(int width) {
  const int groups = desk_.call->rows * width / quant::kGroup;
  inputs_.resize(groups);
  cpu::simd::kernels().quantize(desk_.inputs, groups, inputs_.data());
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
  cpu::simd::kernels().multiply_blocks({{task.from, whole.format, whole.cols, kColumns}, rows, sums, kColumns, next},
                                       inputs);
  for (int row = 0; row < rows; ++row) std::copy_n(sums + row * kColumns, kColumns, targets[row]);
}

}  // namespace headway::experts
