#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <tuple>

#include "engine/floor.h"

namespace headway::faults {

/// They differ in who reads a step's rows, and in what is queued when that fails.
enum class Mode : std::uint8_t { plain, overlap, drafts };

using Setting = std::tuple<support::Backend, Mode>;

inline std::string name_of(const testing::TestParamInfo<Setting>& info) {
  const auto [backend, mode] = info.param;
  return name(backend) + (mode == Mode::plain ? "_plain" : mode == Mode::overlap ? "_overlap" : "_drafts");
}

inline engine::Options options_for(const Setting& setting, int sequences) {
  const auto [backend, mode] = setting;
  engine::Options options = engine::crowded(backend, sequences);
  options.threads = 1;
  options.decode_overlap = mode != Mode::plain;
  if (mode == Mode::drafts)
    options.drafting = {.is_on = true, .file = engine::random_head("tiny"), .most = 2, .adapts = false};
  return options;
}

class SettingTest : public testing::TestWithParam<Setting> {
 protected:
  void SetUp() override { support::skip_unless_available(backend()); }

  static support::Backend backend() { return std::get<support::Backend>(GetParam()); }
};

}  // namespace headway::faults

#define HEADWAY_IN_EACH_SETTING(Suite)                                                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                                         \
                           testing::Combine(testing::Values(support::Backend::cpu, support::Backend::cuda), \
                                            testing::Values(Mode::plain, Mode::overlap, Mode::drafts)),     \
                           name_of)
