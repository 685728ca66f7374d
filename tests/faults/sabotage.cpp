#include "faults/sabotage.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <span>
#include <utility>

#include "base/error.h"
#include "cpu/stages/stages.h"
#include "ops/device.h"

namespace headway::faults {
namespace {

struct Scheme {
  std::set<Call> calls;
  Effect effect = Effect::fail_once;
  int spared = 0;
  bool has_struck = false;
};

std::mutex mutex;
std::condition_variable ended;
Scheme scheme;
std::atomic<bool> device_is_dead = false;
std::chrono::milliseconds row_patience = ops::Fetch().patience;
ops::Device* newest_device = nullptr;

bool must_fail(Call call) {
  std::unique_lock lock(mutex);
  if (!scheme.calls.contains(call) || scheme.spared-- > 0) return false;
  if (std::exchange(scheme.has_struck, true) && scheme.effect == Effect::fail_once) return false;
  if (scheme.effect == Effect::kill_device) device_is_dead = true;
  if (scheme.effect != Effect::hang) return true;
  ended.wait(lock, [] { return scheme.calls.empty(); });
  return false;
}

void require_life() {
  if (device_is_dead) fail("sabotage: the device is dead");
}

void attempt(Call call) {
  require_life();
  if (must_fail(call)) fail("sabotage: a call failed");
}

ops::Program with_row_patience(ops::Program program) {
  for (ops::Stage& stage : program) {
    if (auto* fetch = std::get_if<ops::Fetch>(&stage.op)) fetch->patience = row_patience;
  }
  return program;
}

class Graph final : public ops::Graph {
 public:
  explicit Graph(std::unique_ptr<ops::Graph> real) : real_(std::move(real)) {}

  void launch() override {
    attempt(Call::launch);
    real_->launch();
  }
  // A graph whose update has failed is of no further use, so any use crashes.
  bool update(const ops::Program& program) override {
    if (!real_->update(with_row_patience(program)) || must_fail(Call::update)) real_.reset();
    return real_ != nullptr;
  }

 private:
  std::unique_ptr<ops::Graph> real_;
};

class Device final : public ops::Device {
 public:
  explicit Device(std::unique_ptr<ops::Device> real) : real_(std::move(real)) {
    device_is_dead = false;
    newest_device = real_.get();
  }

  [[nodiscard]] std::string name() const override { return real_->name(); }
  [[nodiscard]] std::string driver() const override { return real_->driver(); }
  [[nodiscard]] bool is_host() const override { return real_->is_host(); }
  [[nodiscard]] size_t free_bytes() const override { return real_->free_bytes(); }
  [[nodiscard]] size_t overhead_bytes() const override { return real_->overhead_bytes(); }
  [[nodiscard]] size_t working_bytes(const ops::Program& program) const override {
    return real_->working_bytes(program);
  }

  ops::Buffer allocate(size_t bytes) override { return after(Call::allocate).allocate(bytes); }
  ops::Buffer allocate_shared(size_t bytes) override { return after(Call::allocate).allocate_shared(bytes); }
  ops::Buffer pin(std::span<std::byte> memory) override { return after(Call::pin).pin(memory); }
  void reserve(const ops::Program& program) override { after(Call::allocate).reserve(program); }
  std::unique_ptr<ops::Graph> record(const ops::Program& program) override {
    return std::make_unique<Graph>(after(Call::record).record(with_row_patience(program)));
  }

  void run(ops::Program program) override { after(Call::launch).run(std::move(program)); }
  void synchronize() override {
    real_->synchronize();
    require_life();
  }
  void check() override {
    real_->check();
    require_life();
  }

  void upload(void* to, std::span<const std::byte> from) override { after(Call::copy).upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { after(Call::copy).download(to, from); }
  void copy_aside(std::span<const ops::Transfer> transfers, std::uint64_t* word, std::uint64_t value) override {
    after(Call::copy).copy_aside(transfers, word, value);
  }

  void raise(ops::Flag& flag, std::uint32_t value) override { real_->raise(flag, value); }
  ops::Wait await(const ops::Flag& flag, std::uint32_t serial, std::chrono::milliseconds patience) override {
    const ops::Wait wait = real_->await(flag, serial, patience);
    return device_is_dead ? ops::Wait::timed_out : wait;  // a dead card raises no flag
  }

 private:
  ops::Device& after(Call call) {
    attempt(call);
    return *real_;
  }

  std::unique_ptr<ops::Device> real_;
};

}  // namespace

Sabotage::Sabotage(std::set<Call> calls, Effect effect, int spared) {
  const std::lock_guard lock(mutex);
  scheme = {std::move(calls), effect, spared};
}

Sabotage::~Sabotage() {
  const std::lock_guard lock(mutex);
  scheme = {};
  ended.notify_all();
}

bool Sabotage::has_struck() {
  const std::lock_guard lock(mutex);
  return scheme.has_struck;
}

void set_row_patience(std::chrono::milliseconds patience) { row_patience = patience; }

void await_idle_device() { newest_device->synchronize(); }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
std::unique_ptr<ops::Device> open_real_cpu(int threads) asm("__real_" HEADWAY_OPEN_CPU_SYMBOL);
std::unique_ptr<ops::Device> open_wrapped_cpu(int threads) asm("__wrap_" HEADWAY_OPEN_CPU_SYMBOL);
std::unique_ptr<ops::Device> open_wrapped_cpu(int threads) { return std::make_unique<Device>(open_real_cpu(threads)); }

std::unique_ptr<ops::Device> open_real_card(int index) asm("__real_" HEADWAY_OPEN_CUDA_SYMBOL);
std::unique_ptr<ops::Device> open_wrapped_card(int index) asm("__wrap_" HEADWAY_OPEN_CUDA_SYMBOL);
std::unique_ptr<ops::Device> open_wrapped_card(int index) { return std::make_unique<Device>(open_real_card(index)); }

void real_begin(const ops::Begin& op, const cpu::Context& context) asm("__real_" HEADWAY_BEGIN_SYMBOL);
void wrapped_begin(const ops::Begin& op, const cpu::Context& context) asm("__wrap_" HEADWAY_BEGIN_SYMBOL);
void wrapped_begin(const ops::Begin& op, const cpu::Context& context) {
  must_fail(Call::kernel);
  real_begin(op, context);
}

using Ranges = std::span<const std::span<const std::byte>>;
bool real_advise(Ranges ranges) asm("__real_" HEADWAY_ADVISE_SYMBOL);
bool wrapped_advise(Ranges ranges) asm("__wrap_" HEADWAY_ADVISE_SYMBOL);
bool wrapped_advise(Ranges ranges) {
  return std::ranges::none_of(ranges, [](auto /*range*/) { return must_fail(Call::advise); }) && real_advise(ranges);
}

extern "C" void* __real_mmap(void* start, size_t bytes, int access, int flags, int file, off_t offset);
extern "C" void* __wrap_mmap(void* start, size_t bytes, int access, int flags, int file, off_t offset) {
  if ((access & PROT_WRITE) == 0 || !must_fail(Call::map))
    return __real_mmap(start, bytes, access, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)

}  // namespace headway::faults
