#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "chat/request.h"

namespace headway::chat {

/// A set of JSON's types, a bit for each.
using JsonTypes = std::uint8_t;

inline constexpr JsonTypes kString = 1;
inline constexpr JsonTypes kAnyType = 63;

/// The types that the tools' schemas allow for their arguments.
class ArgumentTypes {
 public:
  ArgumentTypes() = default;
  /// What a schema leaves open, or says in a way that we do not follow, allows any type.
  explicit ArgumentTypes(std::span<const Tool> tools);

  [[nodiscard]] JsonTypes of(const std::string& tool, const std::string& argument) const;

 private:
  std::map<std::string, std::map<std::string, JsonTypes>> by_tool_;
};

/// `bare` without the white space round it, if that is JSON, or Python's `True`, `False` or `None`.
std::optional<std::string_view> as_json(std::string_view bare);

/// The JSON for a value that was written without quotes, whatever its type. It is a string unless it spells a value
/// of another type that is allowed, or strings are not.
std::string typed_json(std::string_view bare, JsonTypes allowed);

/// Appends `text` as it stands inside a JSON string. It may begin or end inside a character.
void append_escaped(std::string_view text, std::string& json);

}  // namespace headway::chat
