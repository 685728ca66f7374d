#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace headway::chat {

/// Holds XGrammar, which has no limits of its own, to a time and to a share of memory. All of its long work allocates
/// as it goes, so the program's `operator new` is what counts the bytes, watches the clock and interrupts.
class Allowance {
 public:
  using Clock = std::chrono::steady_clock;
  using Work = std::function<void()>;

  // docs/limits.md states these.
  static constexpr std::int64_t kSharedBytes = std::int64_t{1} << 30;    // for all allowances together
  static constexpr std::int64_t kAssuredBytes = std::int64_t{64} << 20;  // for each, whatever the others hold

  /// `too_slow` is the message for work that passes its deadline.
  explicit Allowance(std::string too_slow) : too_slow_(std::move(too_slow)) {}
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  /// Must come after the end of all that was made under it.
  ~Allowance();

  /// Runs `work`, which must not allocate where it cannot throw: a destructor of nlohmann's JSON does, for one.
  /// Fails if the work passes a limit. That leaves it half done, so every later call fails too.
  void spend(Clock::time_point deadline, const Work& work);

  /// For work that is under an allowance: runs `tasks` under the same one, on up to `threads` threads.
  static void share(std::span<const Work> tasks, int threads);

  [[nodiscard]] bool is_spent() const { return excess_ != Excess::none; }

  /// What its work has allocated and not freed.
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

  class Meter;

 private:
  enum class Excess : std::uint8_t { none, time, memory };

  void add(std::int64_t bytes);
  void judge(std::int64_t bytes_to_come);
  void release_if_shrunk();

  std::string too_slow_;
  Clock::time_point deadline_;
  std::atomic<std::int64_t> bytes_ = 0;
  std::atomic<std::int64_t> peak_ = 0;  // roughly, and since the last release
  std::atomic<Excess> excess_ = Excess::none;
};

}  // namespace headway::chat
