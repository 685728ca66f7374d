#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/protocol.h"

namespace headway::bench {

/// Talks to one llama-server-compatible server. Every time in a report is taken here.
class Client {
 public:
  /// `url` is [http://]HOST[:PORT][/PATH]. A last /v1, as OpenAI's clients want it, is ignored.
  explicit Client(const std::string& url);

  /// The body, or an empty one if the server lacks that page. Fails if the server does not answer or is not ready.
  [[nodiscard]] std::string get(const std::string& path) const;

  /// Sends them all at once, each on its own connection. Their times count from the same moment.
  [[nodiscard]] std::vector<Completion> complete(std::span<const Request> requests) const;

 private:
  std::string url_;
  std::string origin_;
  std::string prefix_;  // of every path
};

}  // namespace headway::bench
