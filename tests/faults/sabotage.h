#pragma once

// The linker puts this between the engine and both the devices and the system, so the product has no switch for it.
// A call that fails never reaches the real device, so a card comes to no harm.

#include <chrono>
#include <cstdint>
#include <set>

namespace headway::faults {

enum class Call : std::uint8_t {
  allocate,  // on the device, or shared
  pin,
  record,
  update,  // of a graph; it fails by returning false
  launch,  // of a graph or a program
  copy,
  map,     // of anonymous memory
  advise,  // of each range of pages that is needed
  kernel,  // the first of a pass, on the CPU device's own thread; it can only hang
};

enum class Effect : std::uint8_t {
  fail_once,
  fail_always,
  kill_device,  // every later call to it fails, as after a CUDA error
  hang,         // until the sabotage ends
};

/// In force for as long as it lives.
class Sabotage {
 public:
  /// Lets `spared` of these calls pass first.
  Sabotage(std::set<Call> calls, Effect effect, int spared = 0);
  Sabotage(const Sabotage&) = delete;
  Sabotage& operator=(const Sabotage&) = delete;
  ~Sabotage();

  [[nodiscard]] static bool has_struck();
};

/// How long the steps of engines made from now on wait for their rows.
void set_row_patience(std::chrono::milliseconds patience);

/// Waits until the newest device has nothing left to do.
void await_idle_device();

}  // namespace headway::faults
