#pragma once

#include <string>

#include "bench/options.h"
#include "bench/setups.h"
#include "os/process.h"

namespace headway::bench {

/// A `headway serve` on loopback. As a process of its own, it has its own peak of RAM and leaves no page mapped.
class LocalServer {
 public:
  /// Returns once the model is loaded, or fails with the server's log.
  LocalServer(const Options& options, const Setup& setup);

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] const os::Process& process() const { return process_; }

  /// Fails with the server's log if it has ended.
  void require_running() const;

 private:
  os::Process process_;
  std::string url_;
};

}  // namespace headway::bench
