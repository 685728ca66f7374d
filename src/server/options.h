#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace headway::server {

struct Options {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0: any free one
  std::vector<std::string> cors_origins;
  /// How long a stream stays silent before it is sent a comment.
  std::optional<std::chrono::duration<double>> ping_interval = std::chrono::seconds(30);
};

}  // namespace headway::server
