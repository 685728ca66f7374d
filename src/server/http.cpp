#include "server/http.h"

#include <httplib.h>

#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "server/errors.h"
#include "server/request_limits.h"

namespace headway::server {
namespace {

using Handled = httplib::Server::HandlerResponse;

// The page loads only its own files, and no string can become markup in it.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

void respond(HttpResponse response, httplib::Response& out) {
  out.status = response.status;
  if (!response.stream) return out.set_content(std::move(response.body), std::string(response.content_type));

  out.set_header("Cache-Control", "no-cache");
  out.set_header("X-Accel-Buffering", "no");  // or nginx holds the events back
  auto provide = [stream = std::move(response.stream)](size_t /*offset*/, httplib::DataSink& sink) {
    stream([&](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); });
    sink.done();
    return true;
  };
  out.set_chunked_content_provider("text/event-stream", std::move(provide));
}

void add_route(httplib::Server& server, const Route& route, const std::string& path) {
  if (route.method == Route::Method::get) {
    server.Get(path, [handler = route.handler](const httplib::Request& in, httplib::Response& out) {
      respond(handler({.client_gone = in.is_connection_closed}), out);
    });
    return;
  }
  // Reading the body ourselves keeps httplib from parsing it as a form, which is what `curl -d` says it is.
  server.Post(path, [handler = route.handler](const httplib::Request& in, httplib::Response& out,
                                              const httplib::ContentReader& read) {
    if (in.is_multipart_form_data()) return respond(error_response(400, "the body must be JSON, not a form"), out);
    HttpRequest request{.client_gone = in.is_connection_closed};
    const auto append = [&](const char* bytes, size_t count) {
      request.body.append(bytes, count);
      return true;
    };
    if (read(append)) return respond(handler(request), out);
    out.status = std::max(out.status, 400);
  });
}

/// A page can change its browser's `Accept-Language`, but not drop it. Node's fetch sends one too, but with a
/// `Sec-Fetch-Mode`, which a browser sends only to HTTPS or loopback, and a page cannot add. All other requests of
/// a page have an `Origin`.
bool may_be_reading_page(const httplib::Request& in) {
  return in.method != "POST" && !in.has_header("Origin") && in.has_header("Accept-Language") &&
         !in.has_header("Sec-Fetch-Mode");
}

/// Answers what the headers alone decide: refusals, and browsers' preflights.
Handled screen(const Gate& gate, const httplib::Request& in, httplib::Response& out) {
  const std::string origin = in.get_header_value("Origin");
  out.set_header("Vary", "Origin");
  const bool is_open = gate.open_paths.contains(in.path);
  const Sender sender{origin, in.get_header_value("Host"), !is_open && may_be_reading_page(in)};
  if (const auto refusal = gate.access.refusal(sender)) {
    respond(error_response(403, *refusal), out);
    return Handled::Handled;
  }
  if (!origin.empty()) out.set_header("Access-Control-Allow-Origin", origin);
  const bool is_preflight = in.method == "OPTIONS";  // browsers send no key with one
  if (!is_preflight && !is_open &&
      !gate.keys.admit(in.get_header_value("Authorization"), in.get_header_value("X-Api-Key"))) {
    out.set_header("WWW-Authenticate", "Bearer");
    respond(error_response(401, "Invalid API Key; send one as 'Authorization: Bearer KEY' or 'X-Api-Key: KEY'"), out);
    return Handled::Handled;
  }
  if (in.get_header_value_u64("Content-Length") > kMaxBodyBytes) {
    out.status = 413;  // httplib would read it all before saying so
    return Handled::Handled;
  }
  if (!is_preflight) return Handled::Unhandled;

  out.status = 204;
  out.set_header("Access-Control-Allow-Methods", "GET, POST");
  out.set_header("Access-Control-Allow-Headers", in.get_header_value("Access-Control-Request-Headers"));
  out.set_header("Access-Control-Max-Age", "600");
  return Handled::Handled;
}

/// After headers that it cannot parse, httplib would take what follows for further requests. A foreign page could so
/// send one in its body, with any Host and no Origin. Only a provider that fails makes httplib close a connection.
void close_after_body(httplib::Response& out) {
  const std::string body = std::exchange(out.body, {});
  out.headers.erase("Content-Type");
  out.set_content_provider(body.size(), std::string(HttpResponse().content_type),
                           [body](size_t /*offset*/, size_t /*length*/, httplib::DataSink& sink) {
                             sink.write(body.data(), body.size());
                             return false;
                           });
}

/// Gives httplib's own refusals a body like ours, and every error the shape of its API.
Handled explain(const httplib::Request& in, httplib::Response& out) {
  log::debug("refused a request with status {}", out.status);
  std::string message = httplib::status_message(out.status);
  if (out.status == 404) message = fmt::format("there is no {} {}", in.method, in.path);
  if (out.status == 413) message = fmt::format("the body is larger than {} MiB", kMaxBodyBytes >> 20);
  if (out.status == 400) message = "the request is not valid HTTP, or has over 100 headers or one over 8 KiB";
  if (out.body.empty()) respond(error_response(out.status, message), out);
  if (in.path.starts_with("/v1/messages")) out.body = as_anthropic_error(out.body);
  if (const bool was_screened = out.has_header("Vary"); out.status == 400 && !was_screened) close_after_body(out);
  return Handled::Handled;
}

/// httplib decodes percent signs in the values of headers, so a key that has one arrives changed.
std::vector<std::string> as_received(std::vector<std::string> keys) {
  for (std::string& key : keys) key = httplib::decode_path_component(key);
  return keys;
}

/// Returns the port.
int bind(httplib::Server& server, const Options& options) {
  // httplib's default, SO_REUSEPORT, would share a port that another server holds.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  errno = 0;
  if (options.port == 0) {
    if (const int port = server.bind_to_any_port(options.host); port > 0) return port;
  } else if (server.bind_to_port(options.host, options.port)) {
    return options.port;
  }
  const bool from_bind = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
  fail("cannot listen on {} port {}: {}; choose another --host or --port", options.host, options.port,
       from_bind ? std::generic_category().message(errno) : "unknown host");
}

}  // namespace

HttpServer::HttpServer(const Options& options, const std::vector<Route>& routes, int threads)
    : gate_{AccessPolicy(options), ApiKeys(as_received(options.api_keys))},
      server_(std::make_unique<httplib::Server>()) {
  server_->new_task_queue = [threads] { return new httplib::ThreadPool(threads); };
  server_->set_tcp_nodelay(true);
  server_->set_read_timeout(options.timeout);
  server_->set_write_timeout(options.timeout);
  server_->set_default_headers({{"Content-Security-Policy", kContentPolicy},
                                {"X-Content-Type-Options", "nosniff"},
                                {"Cross-Origin-Resource-Policy", "same-origin"}});
  server_->set_payload_max_length(kMaxBodyBytes);
  server_->set_pre_routing_handler(std::bind_front(screen, std::cref(gate_)));
  server_->set_error_handler(explain);
  server_->set_exception_handler([](const httplib::Request&, httplib::Response& out, const std::exception_ptr& thrown) {
    respond(error_response(thrown), out);
  });
  for (const Route& route : routes) {
    for (const std::string& path : route.paths) add_route(*server_, route, path);
    if (!route.needs_key) gate_.open_paths.insert(route.paths.begin(), route.paths.end());
  }

  const int port = bind(*server_, options);
  const bool is_ipv6 = options.host.find(':') != std::string::npos;
  url_ = fmt::format("http://{}:{}", is_ipv6 ? "[" + options.host + "]" : options.host, port);
  acceptor_ = std::jthread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();  // until then, stop() would do nothing
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace headway::server
