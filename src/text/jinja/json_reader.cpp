#include <limits>
#include <nlohmann/json.hpp>

#include "text/jinja/json.h"
#include "text/jinja/limits.h"

namespace headway::text::jinja {
namespace {

Value convert(const nlohmann::ordered_json& json, int depth) {
  if (json.is_structured()) check_depth(depth, kMaxValueDepth);
  if (json.is_object()) {
    Dict dict;
    for (const auto& [key, item] : json.get_ref<const nlohmann::ordered_json::object_t&>()) {
      dict.set(key, convert(item, depth + 1));
    }
    return dict;
  }
  if (json.is_array()) {
    List list;
    for (const auto& item : json) list.items.push_back(convert(item, depth + 1));
    return list;
  }
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
    return LargeInteger{json.get<std::uint64_t>()};
  }
  if (json.is_number()) return json.get<std::int64_t>();
  return None{};
}

}  // namespace

Value value_from_json(const nlohmann::ordered_json& json) { return convert(json, 1); }

}  // namespace headway::text::jinja
