#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "server/access_policy.h"
#include "server/api_keys.h"
#include "server/options.h"

namespace httplib {
class Server;
}

namespace headway::server {

struct HttpRequest {
  std::string body;
  std::function<bool()> client_gone;  // good until the response has been sent
};

struct HttpResponse {
  /// Sends some bytes at once, and returns whether the client took them.
  using Send = std::function<bool(std::string_view)>;

  int status = 200;
  std::string body;
  std::string_view content_type = "application/json; charset=utf-8";
  /// If set, the response is the server-sent events that this writes, on the connection's thread.
  std::function<void(const Send&)> stream;
};

struct Route {
  enum class Method : std::uint8_t { get, post };

  Method method;
  std::vector<std::string> paths;
  std::function<HttpResponse(const HttpRequest&)> handler;  // what it throws becomes an error response
  bool needs_key = true;
};

/// Who may ask for what.
struct Gate {
  AccessPolicy access;
  ApiKeys keys;
  std::set<std::string> open_paths;  // which need no key
};

/// The transport: sockets, threads, limits and the gate.
class HttpServer {
 public:
  /// Listens from now on, or fails. Each open connection holds one of the `threads`.
  HttpServer(const Options& options, const std::vector<Route>& routes, int threads);
  /// Stops listening, and waits for the handlers to return.
  ~HttpServer();

  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  Gate gate_;
  std::unique_ptr<httplib::Server> server_;
  std::string url_;
  std::jthread acceptor_;
};

}  // namespace headway::server
