#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <utility>

namespace headway::models {

/// Hears the share of the work that is done, from one thread at a time. It may throw to give up.
using Progress = std::function<void(double)>;

/// What one thread reads at a time while a model loads.
inline constexpr size_t kLoadPartBytes = size_t{4} << 20;

/// Turns the bytes that several threads have loaded into progress.
class LoadMeter {
 public:
  LoadMeter(size_t total_bytes, Progress progress) : total_(total_bytes), progress_(std::move(progress)) {}

  void add(size_t bytes) {
    const std::lock_guard lock(mutex_);
    done_ += bytes;
    if (progress_) progress_(static_cast<double>(done_) / static_cast<double>(total_));
  }

 private:
  std::mutex mutex_;
  size_t done_ = 0;
  size_t total_;
  Progress progress_;
};

}  // namespace headway::models
