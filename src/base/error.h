#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace headway {

/// A failure whose message is written for the user: it names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace headway
