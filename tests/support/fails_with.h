#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "base/error.h"

namespace headway::support {

inline testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << '"' << error.what() << "\" does not say \"" << words << '"';
  }
  return testing::AssertionFailure() << "nothing failed with \"" << words << '"';
}

}  // namespace headway::support

/// Expects a headway::Error whose message holds `words`.
#define EXPECT_FAILS_WITH(expression, words) \
  EXPECT_TRUE(headway::support::fails_with([&] { static_cast<void>(expression); }, words))
