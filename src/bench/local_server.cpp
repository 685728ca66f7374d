#include "bench/local_server.h"

#include <chrono>
#include <thread>

#include "base/error.h"

namespace headway::bench {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};

std::vector<std::string> serve_command(const Options& options, const Setup& setup) {
  std::vector<std::string> command{os::own_program(), "serve", "--model=" + options.model, "--port=0"};
  command.insert(command.end(), options.serve_flags.begin(), options.serve_flags.end());
  command.insert(command.end(), setup.flags.begin(), setup.flags.end());
  return command;
}

/// Empty until the log has the whole line.
std::string announced_url(const std::string& log) {
  const size_t line = log.find(" ready at http://");
  const size_t end = log.find('\n', line);
  if (end == std::string::npos) return "";
  const size_t start = log.rfind(' ', end) + 1;
  return log.substr(start, end - start);
}

}  // namespace

LocalServer::LocalServer(const Options& options, const Setup& setup)
    : process_(serve_command(options, setup), options.environment) {
  while (url_.empty()) {
    std::this_thread::sleep_for(kPollInterval);
    require_running();
    url_ = announced_url(process_.output());
  }
}

void LocalServer::require_running() const {
  if (const auto ending = process_.ending()) {
    const std::string log = process_.output();
    fail("the server ended with {}. Its log:\n{}", *ending, log.substr(0, log.find_last_not_of('\n') + 1));
  }
}

}  // namespace headway::bench
