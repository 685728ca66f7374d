#pragma once

#include <memory>
#include <string>

#include "bench/protocol.h"

namespace httplib {
class Client;
}

namespace headway::bench {

/// Talks to one llama-server-compatible server. Every time in a report is taken here.
class Client {
 public:
  /// `url` is [http://]HOST[:PORT][/PATH]. A last /v1, as OpenAI's clients want it, is ignored.
  explicit Client(const std::string& url);
  ~Client();

  /// The body, or an empty one if the server lacks that page. Fails if the server does not answer or is not ready.
  [[nodiscard]] std::string get(const std::string& path);

  [[nodiscard]] Completion complete(const Request& request);

 private:
  std::string url_;
  std::string prefix_;  // of every path
  std::unique_ptr<httplib::Client> http_;
};

}  // namespace headway::bench
