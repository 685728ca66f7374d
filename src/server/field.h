#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/json.h"

namespace headway::server {

/// A place in a request's JSON. A null is as good as absent. Asking for the wrong type, or for a value that is absent,
/// throws an InvalidRequest that names the place, such as `messages[2].role`.
class Field {
 public:
  /// The whole of a body.
  static Field parse(std::string_view text);

  explicit operator bool() const { return value_ != nullptr; }

  /// A member of an object. All members of an absent object are absent.
  Field operator[](std::string_view key) const;
  /// The first that is present of several spellings.
  [[nodiscard]] Field first_of(std::initializer_list<std::string_view> keys) const;

  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_boolean() const;
  [[nodiscard]] size_t size() const;
  [[nodiscard]] Field item(size_t index) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] std::string text_or(const std::string& absent) const { return value_ ? text() : absent; }
  /// An array of strings.
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] double number() const;
  /// 7.0 counts. A value beyond int is clamped, for it lies past every limit either way.
  [[nodiscard]] int integer() const;
  /// A whole number from -2^63 to 2^64 - 1, modulo 2^64.
  [[nodiscard]] std::uint64_t bits() const;
  [[nodiscard]] bool boolean_or(bool absent) const;
  /// An object, as JSON text.
  [[nodiscard]] std::string object_text() const;
  [[nodiscard]] bool equals(std::string_view json_text) const;

  /// `complaint` goes on from the field's name: "must be a string".
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  Field(std::shared_ptr<const Json> value, std::string path);
  /// Returns the value if `is_kind` holds for it.
  const Json& expect(bool (*is_kind)(const Json&), std::string_view kind) const;

  std::shared_ptr<const Json> value_;  // shares ownership of the whole body
  std::string path_;
};

}  // namespace headway::server
