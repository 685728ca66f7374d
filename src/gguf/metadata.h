#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gguf/value.h"

namespace headway::gguf {

/// A model's keys and values.
///
/// `T` is an integer or floating-point type, bool, std::string, or std::string_view (which lasts as long as the value).
/// An integer of any width and sign is accepted if it fits `T`. Any other mismatch is an error that names the key.
class Metadata {
 public:
  using Values = std::map<std::string, Value, std::less<>>;

  Metadata() = default;
  explicit Metadata(Values values) : values_(std::move(values)) {}

  [[nodiscard]] const Values& values() const { return values_; }
  [[nodiscard]] bool contains(std::string_view key) const { return values_.contains(key); }
  [[nodiscard]] bool is_array(std::string_view key) const { return contains(key) && at(key).is_array; }

  /// Fails if the key is missing.
  template <class T>
  [[nodiscard]] T get(std::string_view key) const {
    const Value& value = at(key, /*as_array=*/false);
    std::string_view encoded = value.encoded;
    return convert<T>(key, take_element(value.type, encoded));
  }

  template <class T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const {
    return contains(key) ? std::optional(get<T>(key)) : std::nullopt;
  }

  /// Fails if the key is missing.
  template <class T>
  [[nodiscard]] std::vector<T> get_array(std::string_view key) const {
    const Value& value = at(key, /*as_array=*/true);
    std::string_view encoded = value.encoded;
    std::vector<T> elements;
    elements.reserve(value.count);
    while (!encoded.empty()) elements.push_back(convert<T>(key, take_element(value.type, encoded)));
    return elements;
  }

  /// Adds or replaces a value, stored in the width and sign of `T`.
  template <class T>
  void set(std::string key, const T& element) {
    Value value{.type = type_of<T>(), .count = 1};
    append(value.encoded, element);
    values_[std::move(key)] = std::move(value);
  }

  template <class T>
  void set(std::string key, const std::vector<T>& elements) {
    Value value{.type = type_of<T>(), .is_array = true, .count = elements.size()};
    for (const T& element : elements) append(value.encoded, element);
    values_[std::move(key)] = std::move(value);
  }

  void erase(const std::string& key) { values_.erase(key); }

 private:
  [[nodiscard]] const Value& at(std::string_view key) const;
  [[nodiscard]] const Value& at(std::string_view key, bool as_array) const;
  [[noreturn]] static void mismatch(std::string_view key, const Element& found, ValueType wanted);

  template <class T>
  static T convert(std::string_view key, const Element& element) {
    const auto converter = [&]<class Found>(Found found) -> T {
      constexpr bool kBothText = Text<T> && Text<Found>;
      constexpr bool kIsInteger = std::is_integral_v<Found> && !std::is_same_v<Found, bool>;
      constexpr bool kIsNumber = kIsInteger || std::is_same_v<Found, double>;
      if constexpr (kBothText || std::is_same_v<T, Found> || (std::is_floating_point_v<T> && kIsNumber)) {
        return static_cast<T>(found);
      } else {
        if constexpr (kIsInteger && std::is_integral_v<T> && !std::is_same_v<T, bool>) {
          if (std::in_range<T>(found)) return static_cast<T>(found);
        }
        mismatch(key, element, type_of<T>());
      }
    };
    return std::visit(converter, element);
  }

  Values values_;
};

}  // namespace headway::gguf
