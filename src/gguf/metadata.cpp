#include "gguf/metadata.h"

#include <array>

#include "base/error.h"

namespace headway::gguf {
namespace {

std::string_view describe(ValueType type) {
  constexpr std::array<std::string_view, 13> kNames{"an unsigned 8-bit integer",
                                                    "an 8-bit integer",
                                                    "an unsigned 16-bit integer",
                                                    "a 16-bit integer",
                                                    "an unsigned 32-bit integer",
                                                    "a 32-bit integer",
                                                    "a number",
                                                    "true or false",
                                                    "text",
                                                    "an array",
                                                    "an unsigned 64-bit integer",
                                                    "a 64-bit integer",
                                                    "a number"};
  return kNames.at(static_cast<size_t>(type));
}

std::string describe(const Element& element) {
  return std::visit(
      []<class Found>(Found found) -> std::string {
        if constexpr (Text<Found>) return "text";
        if constexpr (std::is_same_v<Found, double>) return fmt::format("the floating-point number {}", found);
        return fmt::format("{}", found);
      },
      element);
}

}  // namespace

const Value& Metadata::at(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) fail("the model's metadata has no key {}", key);
  return found->second;
}

const Value& Metadata::at(std::string_view key, bool as_array) const {
  const Value& value = at(key);
  if (value.is_array != as_array) {
    fail("the metadata key {} should be {}", key, as_array ? "an array, not one value" : "one value, not an array");
  }
  return value;
}

void Metadata::mismatch(std::string_view key, const Element& found, ValueType wanted) {
  fail("the metadata key {} holds {} where {} is needed", key, describe(found), describe(wanted));
}

}  // namespace headway::gguf
