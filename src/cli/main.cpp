#include <unistd.h>

#include <cstdio>
#include <exception>
#include <new>

#include "cli/commands.h"

namespace {

headway::cli::Environment read_environment() {
  headway::cli::Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

}  // namespace

int main(int argc, char** argv) {
  namespace cli = headway::cli;
  try {
    std::visit([](const auto& command) { cli::execute(command); },
               cli::parse_command_line({argv + 1, argv + argc}, read_environment()));
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("headway: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "headway: %s\n", error.what());
  }
  return 1;
}
