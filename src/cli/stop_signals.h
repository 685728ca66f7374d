#pragma once

#include <csignal>
#include <memory>

#include "base/error.h"

namespace headway::cli {

class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

/// Turns SIGINT and SIGTERM into something to check or wait for. Make it before any thread, so that all inherit the
/// mask.
class StopSignals {
 public:
  StopSignals();

  /// Throws Interrupted if one has come. Safe on any thread.
  static void check();
  /// While the result lives, one ends the process at once.
  [[nodiscard]] std::shared_ptr<void> let_through() const;
  /// Waits for one. After that, a second one ends the process at once.
  void wait() const;

 private:
  sigset_t signals_{};
};

}  // namespace headway::cli
