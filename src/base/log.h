#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace headway::log {

enum class Level : std::uint8_t { debug, info, warning, error };

/// Messages below `level` are dropped. The default is info.
void set_level(Level level);

/// From now on, each line is also added to this file. Call it before any thread logs.
void copy_to_file(const std::string& path);

/// Adds an error to the log's file alone, if there is one: the caller reports it on standard error.
void write_to_file(std::string_view error);

/// Writes one line to standard error. Safe on any thread.
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace headway::log
