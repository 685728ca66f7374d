#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/options.h"

namespace headway::server {

/// Whether `host`, a name or an address to listen on, is reachable only from this machine.
bool is_loopback(std::string_view host);

/// What a request's headers tell of its sender. An absent header is empty.
struct Sender {
  std::string origin;
  std::string host;
  /// Whether it may be a page that reads from its own origin over plain HTTP, and so sends no `Origin`.
  bool may_be_reading_page = false;
};

/// Keeps foreign web pages from driving or reading the server. A browser names the page in `Origin` on every POST and
/// every cross-origin read. A page can also point its own domain at our address, and then `Host` gives it away.
class AccessPolicy {
 public:
  /// Fails unless each of the `cors_origins` is like "http://localhost:3000", or is "localhost" or "*".
  explicit AccessPolicy(const Options& options);

  /// Why a request is refused, if it is.
  [[nodiscard]] std::optional<std::string> refusal(const Sender& sender) const;

 private:
  [[nodiscard]] bool lets_in(std::string_view origin, std::string_view host) const;
  [[nodiscard]] bool knows_host(std::string_view host) const;

  bool on_loopback_;
  bool has_keys_;
  std::vector<std::string> origins_;
};

}  // namespace headway::server
