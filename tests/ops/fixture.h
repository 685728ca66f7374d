#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "attention_cases.h"
#include "compare.h"
#include "product_cases.h"
#include "sequence_cases.h"
#include "support/devices.h"

namespace headway::op_test {

using support::Backend;

/// A backend's kernels for one phase.
struct Path {
  ops::Phase phase;
  Backend backend;
};

inline std::ostream& operator<<(std::ostream& stream, const Path& path) { return stream << path.backend; }

using Stages = std::vector<ops::Op>;
using Schedules = std::vector<Schedule>;

/// CPU devices with other numbers of threads than the shared one.
std::span<const std::unique_ptr<ops::Device>> other_processors();

/// Plays each schedule from fresh state, and reports one failure that lists the schedules that `judge` finds fault
/// with.
void expect_each(const std::string& name, Rig& rig, const Stages& stages, const Schedules& schedules,
                 const std::function<Verdict(const Outputs&)>& judge, Launch launch = Launch::direct);

/// The same, against a reference.
void expect_close(const std::string& name, Rig& rig, const ops::Op& op, const Schedules& schedules,
                  const Expected& expected, const std::vector<double>& tolerances);

class OpTest : public testing::TestWithParam<Path> {
 protected:
  /// Enough for the largest step, and for logs and histories to wrap round.
  static constexpr int kSequenceRows = 83;
  static constexpr int kLongContext = 262'144;

  void SetUp() override { support::skip_unless_available(GetParam().backend); }

  static ops::Device& device() { return support::shared_device(GetParam().backend); }
  static bool decoding() { return GetParam().phase == ops::Phase::decode; }
  static bool on_gpu() { return GetParam().backend == Backend::cuda; }

  static Schedule one_pass(int rows) { return decoding() ? Schedule().decode(rows) : Schedule().prefill(rows); }
  /// For ops without state: single passes of many sizes, up to `rows`.
  static Schedules single_passes(int rows);
  /// For ops with state: ways through `rows` rows, of which there are more than kLogRows. In decode they differ in step
  /// size, late commits and wrong guesses; in prefill, in where they cut and in the decode steps between the cuts.
  static Schedules sequences(int rows);

  /// Checks all that ops.h promises about bits. A row's result must not depend on the run, on recording, on the number
  /// of threads or on what an earlier sequence left behind; in decode, nor on how the rows are grouped, when they are
  /// committed, what was taken back or which other sequences share the step.
  static void expect_same_bits(const std::string& name, const std::function<Stages(Rig&)>& build, int origin = 0);

  template <class Shape>
  static void expect_same_bits(const Shape& shape, int origin = 0) {
    expect_same_bits(describe(shape), [&](Rig& rig) { return Stages{build(rig, shape)}; }, origin);
  }
};

}  // namespace headway::op_test

/// Tests get names such as Decode/Suite.Test/cpu and Prefill/Suite.Test/cuda.
#define HEADWAY_ON_EACH_PATH(Suite)        \
  HEADWAY_IN_PHASE(Decode, Suite, decode); \
  HEADWAY_IN_PHASE(Prefill, Suite, prefill)

#define HEADWAY_IN_PHASE(Prefix, Suite, phase)                                                                       \
  INSTANTIATE_TEST_SUITE_P(                                                                                          \
      Prefix, Suite, testing::Values(Path{ops::Phase::phase, Backend::cpu}, Path{ops::Phase::phase, Backend::cuda}), \
      testing::PrintToStringParamName())
