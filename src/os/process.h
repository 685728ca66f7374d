#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "os/file.h"

namespace headway::os {

/// The file of the running program.
std::filesystem::path own_program();

/// A child process. It is killed on destruction, and also if the thread that started it ends in any other way.
class Process {
 public:
  /// `command` starts with the program's path. `environment` is all that the child gets, as NAME=value.
  Process(std::vector<std::string> command, std::vector<std::string> environment);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Returns once the child is gone, and its mappings with it.
  ~Process();

  /// How it ended, such as "exit code 1"; nothing while it runs.
  [[nodiscard]] std::optional<std::string> ending() const;

  /// All that it has written to standard output and standard error.
  [[nodiscard]] std::string output() const;

  /// The most RAM that it has had at once, mapped file pages included; nothing once it has ended.
  [[nodiscard]] std::optional<std::uint64_t> peak_memory() const;

 private:
  Descriptor output_;  // a file and not a pipe, so that the child never waits for a reader
  int id_;
};

}  // namespace headway::os
