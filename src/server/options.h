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
  std::vector<std::string> api_keys;  // with none, the server is open to all
  bool with_page = true;
  bool with_slots = true;
  /// How long a client may stall while it sends a request, or leave an answer unread.
  std::chrono::seconds timeout{60};
  /// How long a stream stays silent before it is sent a comment.
  std::optional<std::chrono::duration<double>> ping_interval = std::chrono::seconds(30);
};

}  // namespace headway::server
