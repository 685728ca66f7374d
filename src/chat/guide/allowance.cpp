#include "chat/guide/allowance.h"

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "os/heap.h"

namespace headway::chat {
namespace {

constinit std::atomic<std::int64_t> bytes_of_all = 0;
constinit thread_local Allowance::Meter* current_meter = nullptr;

}  // namespace

/// While it lives, what its thread allocates goes to an allowance, or to none. It reports in batches, since the clock
/// and the shared counts cost more than an allocation does.
class Allowance::Meter {
 public:
  explicit Meter(Allowance* allowance)
      : allowance_(allowance), outer_(std::exchange(current_meter, allowance != nullptr ? this : nullptr)) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() {
    if (allowance_ != nullptr) allowance_->add(unreported_);
    current_meter = outer_;
  }

  [[nodiscard]] Allowance* allowance() const { return allowance_; }

  void ask_for(size_t size) {
    const auto bytes = static_cast<std::int64_t>(std::min<size_t>(size, 2 * kSharedBytes));
    if (--calls_left_ > 0 && unreported_ + bytes < kBatchBytes) return;
    allowance_->add(std::exchange(unreported_, 0));
    allowance_->judge(bytes);
    calls_left_ = allowance_->is_spent() ? 0 : kBatchCalls;
    if (allowance_->is_spent() && std::uncaught_exceptions() == 0) throw std::bad_alloc();
  }

  void note_taken(void* block) { unreported_ += static_cast<std::int64_t>(os::block_size(block)); }
  void note_freed(void* block) { unreported_ -= static_cast<std::int64_t>(os::block_size(block)); }

 private:
  static constexpr int kBatchCalls = 64;
  static constexpr std::int64_t kBatchBytes = 64 << 10;

  Allowance* allowance_;
  Meter* outer_;
  std::int64_t unreported_ = 0;
  int calls_left_ = 0;
};

Allowance::~Allowance() {
  add(-bytes_);
  release_if_shrunk();
}

void Allowance::spend(Clock::time_point deadline, const Work& work) {
  deadline_ = deadline;
  try {
    const Meter meter(this);
    if (!is_spent()) work();
  } catch (...) {
    if (!is_spent()) throw;
  }
  release_if_shrunk();
  // Also if the work has swallowed the interruption, as a stream does.
  if (excess_ == Excess::time) fail("{}", too_slow_);
  if (excess_ == Excess::memory) {
    fail("it needs more memory than is left of the {} MiB for all schemas and grammars; simplify it",
         kSharedBytes >> 20);
  }
}

void Allowance::share(std::span<const Work> tasks, int threads) {
  Allowance* allowance = current_meter->allowance();
  const Meter pause(nullptr);  // while threads are started and joined
  parallel_for(tasks.size(), threads, [&](size_t index) {
    const Meter meter(allowance);
    tasks[index]();
  });
}

void Allowance::add(std::int64_t bytes) {
  bytes_of_all += bytes;
  peak_ = std::max(peak_.load(), bytes_ += bytes);
}

void Allowance::judge(std::int64_t bytes_to_come) {
  if (is_spent()) return;
  if (bytes_ + bytes_to_come > kAssuredBytes && bytes_of_all + bytes_to_come > kSharedBytes) excess_ = Excess::memory;
  if (Clock::now() > deadline_) excess_ = Excess::time;
}

void Allowance::release_if_shrunk() {
  if (peak_ - bytes_ <= kAssuredBytes) return;
  peak_ = bytes_.load();
  os::release_free_heap();
}

}  // namespace headway::chat

// The forms for arrays call these. Those with an alignment, which XGrammar never asks for, stay the library's.

void* operator new(size_t size) {
  auto* meter = headway::chat::current_meter;
  if (meter != nullptr) meter->ask_for(size);
  void* block = std::malloc(std::max<size_t>(size, 1));
  if (block == nullptr) throw std::bad_alloc();
  if (meter != nullptr) meter->note_taken(block);
  return block;
}

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}

void operator delete(void* block) noexcept {
  if (auto* meter = headway::chat::current_meter) meter->note_freed(block);
  std::free(block);
}

void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }
