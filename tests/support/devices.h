#pragma once

// Runs a suite on each backend. A program that includes this links headway_cpu and headway_cuda.
//
//   using Decoder = support::DeviceTest;
//   HEADWAY_ON_EACH_DEVICE(Decoder);
//   TEST_P(Decoder, Works) { device().run(...); }      // Decoder.Works/cpu and Decoder.Works/cuda

#include <gtest/gtest.h>

#include <cstdint>
#include <ostream>
#include <string>

#include "cpu/device.h"
#include "cuda/device.h"
#include "ops/device.h"

namespace headway::support {

enum class Backend : std::uint8_t { cpu, cuda };

inline std::string name(Backend backend) { return backend == Backend::cpu ? "cpu" : "cuda"; }
inline std::ostream& operator<<(std::ostream& stream, Backend backend) { return stream << name(backend); }

inline constexpr int kCpuThreads = 2;

/// The program's one device of that kind, opened on first use.
inline ops::Device& shared_device(Backend backend) {
  if (backend == Backend::cpu) {
    static const auto processor = cpu::open_device(kCpuThreads);
    return *processor;
  }
  static const auto card = cuda::open_device(0);
  return *card;
}

/// For a fixture's SetUp, where a skip keeps the test's body from running.
inline void skip_unless_available(Backend backend) {
  if (backend != Backend::cuda) return;
  if (const auto reason = cuda::why_unavailable(0)) GTEST_SKIP() << *reason;
}

class DeviceTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override { skip_unless_available(backend()); }

  static Backend backend() { return GetParam(); }
  static ops::Device& device() { return shared_device(backend()); }
};

}  // namespace headway::support

#define HEADWAY_ON_EACH_DEVICE(Suite)                                                                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(headway::support::Backend::cpu, headway::support::Backend::cuda), \
                           testing::PrintToStringParamName())
