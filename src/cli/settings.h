#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/defaults.h"
#include "engine/options.h"
#include "server/options.h"

namespace headway::cli {

/// All that the flags of `serve` and `run` decide.
struct Settings {
  std::string model;
  std::vector<std::string> aliases;
  engine::Options engine;
  server::Options server;
  chat::Defaults chat;
  bool verbose = false;

  // These bear on `engine` once every flag is in.
  bool no_gpu_layers = false;
  std::optional<int> batch;
  std::optional<int> parallel;
  std::optional<bool> unified_cache;

  std::vector<std::string> idle_flags;         // given, with nothing to do
  std::vector<std::string> unknown_variables;  // llama-server's, by their prefix
  std::string serve_line;                      // for `run`: the `serve` command that does the same
};

}  // namespace headway::cli
