#include "bench/client.h"

#include <httplib.h>

#include <chrono>
#include <csignal>
#include <future>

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

httplib::Client connection_to(const std::string& origin) {
  httplib::Client http(origin);
  http.set_tcp_nodelay(true);
  http.set_connection_timeout(kConnectTimeout);
  http.set_read_timeout(kSilenceTimeout);
  return http;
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
  origin_ = fmt::format("{}{}", kScheme, host);
  if (!is_plain || host.empty() || !httplib::Client(origin_).is_valid()) {
    fail("--url: expected http://HOST:PORT; TLS and passwords are not supported");
  }
  std::signal(SIGPIPE, SIG_IGN);  // a server that hangs up is an error to report
}

std::string Client::get(const std::string& path) const {
  const httplib::Result result = connection_to(origin_).Get(prefix_ + path);
  const httplib::Response& response = response_of(result, url_);
  if (response.status == httplib::ServiceUnavailable_503) fail("{} is not ready: {}", url_, read_error(response.body));
  return response.status == httplib::OK_200 ? response.body : "";
}

std::vector<Completion> Client::complete(std::span<const Request> requests) const {
  std::vector<std::string> bodies;
  std::vector<std::vector<Chunk>> streams;
  for (const Request& request : requests) {
    bodies.push_back(completion_body(request));
    streams.emplace_back().reserve(2 * request.output_tokens);
  }

  const Clock::time_point start = Clock::now();
  const auto receive = [&](size_t index) {
    const httplib::ContentReceiver store = [&](const char* bytes, size_t count) {
      streams[index].push_back(
          {std::chrono::duration<double, std::milli>(Clock::now() - start).count(), {bytes, count}});
      return true;
    };
    return connection_to(origin_).Post(prefix_ + "/completion", {}, bodies[index], "application/json", store);
  };
  std::vector<std::future<httplib::Result>> results;
  for (size_t i = 0; i < requests.size(); ++i) results.push_back(std::async(std::launch::async, receive, i));
  // Parsing waits until the end, so that it delays no reading of the clock.
  for (const auto& result : results) result.wait();

  std::vector<Completion> completions;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (const int status = response_of(results[i].get(), url_).status; status != httplib::OK_200) {
      std::string error;
      for (const Chunk& chunk : streams[i]) error += chunk.bytes;
      fail("{} refused /completion with status {}: {}", url_, status, read_error(error));
    }
    completions.push_back(read_completion(streams[i], requests[i].output_tokens));
  }
  return completions;
}

}  // namespace headway::bench
