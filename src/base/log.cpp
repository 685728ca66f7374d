#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <spdlog/sinks/basic_file_sink.h>

#include <array>
#include <optional>

#include "base/error.h"

namespace headway::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("headway", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>());
    made.set_pattern("%T.%e %^%L%$ %v");
    return made;
  }();
  return instance;
}

std::optional<spdlog::logger>& file_logger() {
  static std::optional<spdlog::logger> instance;
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

void copy_to_file(const std::string& path) {
  try {
    file_logger().emplace("file", std::make_shared<spdlog::sinks::basic_file_sink_mt>(path));
  } catch (const spdlog::spdlog_ex& error) {
    fail("cannot write the log: {}", error.what());
  }
  file_logger()->set_pattern("%Y-%m-%d %T.%e %L %v");
  file_logger()->set_level(spdlog::level::trace);
  file_logger()->flush_on(spdlog::level::trace);
}

void write_to_file(std::string_view error) {
  if (file_logger()) file_logger()->error(error);
}

void write(Level level, std::string_view message) {
  if (!logger().should_log(to_spdlog(level))) return;
  // The file comes first, so that whoever has seen a line on standard error finds it there.
  if (file_logger()) file_logger()->log(to_spdlog(level), message);
  logger().log(to_spdlog(level), message);
}

}  // namespace headway::log
