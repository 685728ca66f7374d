#pragma once

#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "chat/translator.h"
#include "engine/engine.h"

namespace headway::server {

inline constexpr std::string_view kBuildName = "headway-" HEADWAY_VERSION;

struct ServedModel {
  std::vector<std::string> names;  // its id, then any aliases
  const gguf::ModelFile& file;
  const chat::Translator& translator;
  engine::Engine& engine;
  std::time_t loaded_at = std::time(nullptr);
};

/// The body of /v1/models.
std::string listing(const ServedModel& model);

/// The body of /props.
std::string properties(const ServedModel& model);

/// The body of /slots, which holds counts and no text.
std::string slots(const ServedModel& model);

}  // namespace headway::server
