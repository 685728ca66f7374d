#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace headway::bench {

using Json = nlohmann::ordered_json;

inline Json or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }
inline Json or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }

/// A file's name need not be UTF-8.
inline std::string file_text(const Json& report) {
  return report.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace headway::bench
