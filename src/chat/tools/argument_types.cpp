#include "chat/tools/argument_types.h"

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/ascii.h"

namespace headway::chat {
namespace {

using Json = nlohmann::json;

constexpr JsonTypes kNumber = 2;
constexpr JsonTypes kBoolean = 4;
constexpr JsonTypes kNull = 8;
constexpr JsonTypes kArray = 16;
constexpr JsonTypes kObject = 32;

constexpr int kMaxSchemaDepth = 32;  // references can chain further than JSON nests

JsonTypes type_named(std::string_view name) {
  if (name == "string") return kString;
  if (name == "number" || name == "integer") return kNumber;
  if (name == "boolean") return kBoolean;
  if (name == "null") return kNull;
  if (name == "array") return kArray;
  return name == "object" ? kObject : kAnyType;
}

/// `json` must be valid, and start with no space.
JsonTypes type_spelled(std::string_view json) {
  switch (json.front()) {
    case '"': return kString;
    case 't':
    case 'f': return kBoolean;
    case 'n': return kNull;
    case '[': return kArray;
    case '{': return kObject;
    default: return kNumber;
  }
}

const Json kAbsent;

const Json& member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

/// One tool's schema. It visits each place once, however many references lead there.
class Schema {
 public:
  explicit Schema(const std::string& text) : root_(Json::parse(text)) {}

  std::map<std::string, JsonTypes> types_by_argument() {
    std::map<std::string, JsonTypes> arguments;
    const Json& own = member(root_, "properties");
    for (const auto& [name, schema] : (own.is_null() ? member(referent(root_), "properties") : own).items()) {
      const JsonTypes types = types_at(schema, 0);
      arguments[name] = types == 0 ? kAnyType : types;
    }
    return arguments;
  }

 private:
  /// Absent unless the schema refers to a place in this one.
  [[nodiscard]] const Json& referent(const Json& schema) const {
    const Json& reference = member(schema, "$ref");
    try {
      return root_.at(Json::json_pointer(reference.get<std::string>().erase(0, 1)));  // less the '#'
    } catch (const Json::exception&) {
      return kAbsent;
    }
  }

  JsonTypes types_at(const Json& schema, int depth) {
    if (!schema.is_object() || depth > kMaxSchemaDepth) return kAnyType;
    if (const auto [place, is_new] = known_.try_emplace(&schema, kAnyType); !is_new) return place->second;

    const auto within = [&](const Json& inner) { return types_at(inner, depth + 1); };
    const auto of_value = [](const Json& value) { return type_named(value.type_name()); };
    const auto of_name = [](const Json& name) {
      return name.is_string() ? type_named(name.get_ref<const std::string&>()) : kAnyType;
    };
    JsonTypes types = any_of(member(schema, "type"), of_name) & any_of(member(schema, "enum"), of_value) &
                      any_of(member(schema, "anyOf"), within) & any_of(member(schema, "oneOf"), within);
    for (const Json& part : member(schema, "allOf")) types &= within(part);
    if (schema.contains("const")) types &= of_value(schema["const"]);
    if (schema.contains("$ref")) types &= within(referent(schema));
    if (member(schema, "nullable") == true) types |= kNull;
    return known_[&schema] = types;
  }

  /// A single value counts as a list of one, and none as no restriction.
  static JsonTypes any_of(const Json& choices, const auto& types_of) {
    JsonTypes types = choices.empty() ? kAnyType : 0;
    for (const Json& choice : choices) types |= types_of(choice);
    return types;
  }

  Json root_;
  std::unordered_map<const Json*, JsonTypes> known_;
};

/// Templates print these as Python does, so models write them that way too.
std::string_view without_python(std::string_view literal) {
  if (literal == "True") return "true";
  if (literal == "False") return "false";
  return literal == "None" ? "null" : literal;
}

}  // namespace

ArgumentTypes::ArgumentTypes(std::span<const Tool> tools) {
  for (const Tool& tool : tools) by_tool_[tool.name] = Schema(tool.parameters).types_by_argument();
}

JsonTypes ArgumentTypes::of(const std::string& tool, const std::string& argument) const {
  const auto arguments = by_tool_.find(tool);
  if (arguments == by_tool_.end()) return kAnyType;
  const auto types = arguments->second.find(argument);
  return types == arguments->second.end() ? kAnyType : types->second;
}

std::optional<std::string_view> as_json(std::string_view bare) {
  const std::string_view json = without_python(trimmed(bare));
  // The library would overlook a byte order mark, and all that follows a zero byte.
  const bool is_json = !json.starts_with('\xEF') && json.find('\0') == std::string_view::npos && Json::accept(json);
  return is_json ? std::optional(json) : std::nullopt;
}

std::string typed_json(std::string_view bare, JsonTypes allowed) {
  if (const auto json = as_json(bare)) {
    if ((allowed & kString) == 0 || (allowed & ~kString & type_spelled(*json)) != 0) return std::string(*json);
  }
  std::string quoted = "\"";
  append_escaped(bare, quoted);
  return quoted += '"';
}

void append_escaped(std::string_view text, std::string& json) {
  for (const char byte : text) {
    if (static_cast<unsigned char>(byte) >= ' ' && byte != '"' && byte != '\\') {
      json += byte;
    } else {
      const std::string quoted = Json(std::string(1, byte)).dump();
      json.append(quoted, 1, quoted.size() - 2);
    }
  }
}

}  // namespace headway::chat
