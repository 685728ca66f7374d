#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "ops/ops.h"

namespace headway::ops {

/// Memory from a device, which must outlive it. It starts as zeros, is aligned to 256 bytes, and has 256 spare bytes at
/// its end, so that a kernel may round a read up.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// A program recorded for repeated use.
class Graph {
 public:
  virtual ~Graph() = default;
  /// Queues the program and returns at once.
  virtual void launch() = 0;
  /// Makes this the graph of `program`, without waiting for the queue, where the graph itself must not be. If that
  /// fails, as it does unless both programs have the same stages, it returns false and the graph is of no further use.
  [[nodiscard]] virtual bool update(const Program& program) = 0;
};

struct Transfer {
  std::byte* to = nullptr;  // on the device
  std::span<const std::byte> from;
};

enum class Wait : std::uint8_t { raised, aborted, timed_out };

/// A processor with its memory and one queue of work, which runs in order while the caller goes on.
/// One thread drives it; only `upload`, `download`, `copy_aside`, `raise` and `await` may be called from others.
class Device {
 public:
  virtual ~Device() = default;

  /// For the log: "CPU, 8 threads, AVX2", or the card's name.
  [[nodiscard]] virtual std::string name() const = 0;
  /// The newest CUDA that the driver supports, as in "CUDA 13.0". Empty for the CPU.
  [[nodiscard]] virtual std::string driver() const = 0;
  /// Whether ops can read any host memory, such as a mapped file.
  [[nodiscard]] virtual bool is_host() const = 0;
  [[nodiscard]] virtual size_t free_bytes() const = 0;
  /// What opening the device took of its memory, at most.
  [[nodiscard]] virtual size_t overhead_bytes() const = 0;
  /// What `reserve` takes for this program.
  [[nodiscard]] virtual size_t working_bytes(const Program& program) const = 0;

  // The calls of this group need an idle queue: they may wait for the whole device, which a waiting Fetch never lets
  // end.
  virtual Buffer allocate(size_t bytes) = 0;
  /// Memory that the host and the device both reach at the same address.
  virtual Buffer allocate_shared(size_t bytes) = 0;
  /// Lets the device read host memory, at the address that this returns, for as long as the result lives.
  virtual Buffer pin(std::span<std::byte> memory) = 0;
  /// Makes room for the working memory of `program`, and of the same stages with fewer rows. Every program must be
  /// covered before the first is recorded.
  virtual void reserve(const Program& program) = 0;
  virtual std::unique_ptr<Graph> record(const Program& program) = 0;

  /// Queues a program and returns without waiting for it.
  virtual void run(Program program) = 0;
  /// Waits until the queue is empty. Throws if queued work failed.
  virtual void synchronize() = 0;
  /// Throws if queued work has failed.
  virtual void check() = 0;

  // These copy while the queue runs, and return when that is done. They may have to wait for the queue all the same, so
  // nothing there may wait for them.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const void* from) = 0;
  /// Quickest from pinned memory. Then it sets a word of the device's, which running ops may watch.
  virtual void copy_aside(std::span<const Transfer> transfers, std::uint64_t* word, std::uint64_t value) = 0;

  /// Sets a flag that a Fetch may be waiting on. What was written before is visible to the Fetch.
  virtual void raise(Flag& flag, std::uint32_t value) = 0;
  /// Waits until `flag` is `serial`, with or without kAborted.
  virtual Wait await(const Flag& flag, std::uint32_t serial, std::chrono::milliseconds patience) = 0;
};

}  // namespace headway::ops
