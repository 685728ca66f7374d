#include "cpu/device.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"
#include "cpu/queue.h"
#include "cpu/simd/kernels.h"
#include "os/limits.h"
#include "os/memory.h"

namespace headway::cpu {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr size_t kSpareBytes = 256;

// Below this, a mapping of its own would waste most of a huge page.
constexpr size_t kLargeAllocation = size_t{2} << 20;

class Graph final : public ops::Graph {
 public:
  Graph(Queue& queue, const ops::Program& program)
      : queue_(queue), program_(std::make_shared<const ops::Program>(program)) {}

  void launch() override { queue_.push(program_); }

  // Nothing here needs the same stages, but a GPU does, and so the engine's answer to that runs on both.
  bool update(const ops::Program& program) override {
    const auto kind = [](const ops::Stage& stage) { return stage.op.index(); };
    if (!std::ranges::equal(*program_, program, {}, kind, kind)) return false;
    program_ = std::make_shared<const ops::Program>(program);
    return true;
  }

 private:
  Queue& queue_;
  std::shared_ptr<const ops::Program> program_;
};

class Device final : public ops::Device {
 public:
  explicit Device(int threads) : queue_(threads) {}

  [[nodiscard]] std::string name() const override {
    const int threads = queue_.threads();
    return fmt::format("CPU, {} thread{}, {}", threads, threads == 1 ? "" : "s", simd::kernels().name);
  }
  [[nodiscard]] std::string driver() const override { return {}; }
  [[nodiscard]] bool is_host() const override { return true; }
  [[nodiscard]] size_t free_bytes() const override { return os::available_memory(); }
  [[nodiscard]] size_t overhead_bytes() const override { return 0; }
  [[nodiscard]] size_t working_bytes(const ops::Program& /*program*/) const override { return 0; }

  ops::Buffer allocate(size_t bytes) override {
    bytes += kSpareBytes;
    if (bytes < kLargeAllocation) {
      return {new (kAlignment) std::byte[bytes](), [](std::byte* start) { operator delete[](start, kAlignment); }};
    }
    auto memory = std::make_shared<os::HugeMemory>(bytes);
    return {memory->bytes().data(), [memory](std::byte* /*start*/) mutable { memory.reset(); }};
  }
  ops::Buffer allocate_shared(size_t bytes) override { return allocate(bytes); }
  ops::Buffer pin(std::span<std::byte> memory) override {
    return {memory.data(), [](std::byte* /*start*/) {}};
  }

  void upload(void* to, std::span<const std::byte> from) override { std::memcpy(to, from.data(), from.size()); }
  void download(std::span<std::byte> to, const void* from) override { std::memcpy(to.data(), from, to.size()); }

  // Nothing recorded points into working memory, so it can grow while a stage runs.
  void reserve(const ops::Program& /*program*/) override {}
  std::unique_ptr<ops::Graph> record(const ops::Program& program) override {
    return std::make_unique<Graph>(queue_, program);
  }

  void run(ops::Program program) override { queue_.push(std::make_shared<const ops::Program>(std::move(program))); }
  void synchronize() override { queue_.synchronize(); }
  void check() override { queue_.check(); }

  void copy_aside(std::span<const ops::Transfer> transfers, std::uint64_t* word, std::uint64_t value) override {
    for (const auto& [to, from] : transfers) upload(to, from);
    std::atomic_ref(*word).store(value);
  }

  void raise(ops::Flag& flag, std::uint32_t value) override { queue_.flags().raise(flag, value); }
  ops::Wait await(const ops::Flag& flag, std::uint32_t serial, std::chrono::milliseconds patience) override {
    return queue_.flags().await(flag, serial, patience);
  }

 private:
  Queue queue_;
};

}  // namespace

std::unique_ptr<ops::Device> open_device(int threads) {
  if (threads < 1) fail("the CPU backend needs at least one thread, not {}", threads);
  return std::make_unique<Device>(threads);
}

}  // namespace headway::cpu
