#include "bench/client.h"

#include <httplib.h>

#include <chrono>
#include <csignal>

#include "base/error.h"

namespace headway::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kConnectTimeout{10};
constexpr std::chrono::hours kSilenceTimeout{1};  // a long prompt on a CPU

void remove_suffix(std::string_view& text, std::string_view suffix) {
  if (text.ends_with(suffix)) text.remove_suffix(suffix.size());
}

const httplib::Response& response_of(const httplib::Result& result, std::string_view url) {
  if (!result) fail("no answer from {}: {}", url, httplib::to_string(result.error()));
  return *result;
}

}  // namespace

Client::Client(const std::string& url) : url_(url) {
  constexpr std::string_view kScheme = "http://";
  std::string_view rest = url;
  if (rest.starts_with(kScheme)) rest.remove_prefix(kScheme.size());
  const bool is_plain = rest.find("://") == std::string_view::npos && rest.find_first_of("@?# ") == std::string::npos;
  remove_suffix(rest, "/");
  remove_suffix(rest, "/v1");
  const std::string_view host = rest.substr(0, rest.find('/'));
  prefix_ = rest.substr(host.size());
  if (is_plain && !host.empty()) http_ = std::make_unique<httplib::Client>(fmt::format("{}{}", kScheme, host));
  if (!http_ || !http_->is_valid()) fail("--url: expected http://HOST:PORT; TLS and passwords are not supported");

  http_->set_tcp_nodelay(true);
  http_->set_connection_timeout(kConnectTimeout);
  http_->set_read_timeout(kSilenceTimeout);
  std::signal(SIGPIPE, SIG_IGN);  // a server that hangs up is an error to report
}

Client::~Client() = default;

std::string Client::get(const std::string& path) {
  const httplib::Result result = http_->Get(prefix_ + path);
  const httplib::Response& response = response_of(result, url_);
  if (response.status == httplib::ServiceUnavailable_503) fail("{} is not ready: {}", url_, read_error(response.body));
  return response.status == httplib::OK_200 ? response.body : "";
}

Completion Client::complete(const Request& request) {
  const std::string body = completion_body(request);
  std::vector<Chunk> chunks;
  chunks.reserve(2 * request.output_tokens);

  const Clock::time_point start = Clock::now();
  // Parsing waits until the end, so that it delays no reading of the clock.
  const httplib::ContentReceiver store = [&](const char* bytes, size_t count) {
    chunks.push_back({std::chrono::duration<double, std::milli>(Clock::now() - start).count(), {bytes, count}});
    return true;
  };
  const httplib::Result result = http_->Post(prefix_ + "/completion", {}, body, "application/json", store);

  if (const int status = response_of(result, url_).status; status != httplib::OK_200) {
    std::string error;
    for (const Chunk& chunk : chunks) error += chunk.bytes;
    fail("{} refused /completion with status {}: {}", url_, status, read_error(error));
  }
  return read_completion(chunks, request.output_tokens);
}

}  // namespace headway::bench
