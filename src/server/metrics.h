#pragma once

#include <string>
#include <string_view>

#include "engine/engine.h"

namespace headway::server {

inline constexpr std::string_view kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

/// The body of /metrics, in Prometheus's text format.
std::string metrics(const engine::Engine& engine);

}  // namespace headway::server
