#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace headway::gguf {

/// The numbers are GGUF's.
enum class ValueType : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

/// One element of a value, widened.
using Element = std::variant<std::int64_t, std::uint64_t, double, bool, std::string_view>;

/// A metadata value, kept as the file encodes it.
struct Value {
  ValueType type = ValueType::u8;  // of the elements; never `array`
  bool is_array = false;
  size_t count = 0;
  std::string encoded;
};

/// Bytes in an element. For a string, those of its length.
size_t fixed_bytes(ValueType type);

/// Removes the first element from `encoded`, which must hold a whole one.
Element take_element(ValueType type, std::string_view& encoded);

template <class T>
concept Text = std::is_convertible_v<T, std::string_view>;

template <class T>
constexpr ValueType type_of() {
  using enum ValueType;
  constexpr bool kSigned = std::is_signed_v<T>;
  if (Text<T>) return string;
  if (std::is_same_v<T, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if (sizeof(T) == 1) return kSigned ? i8 : u8;
  if (sizeof(T) == 2) return kSigned ? i16 : u16;
  if (sizeof(T) == 4) return kSigned ? i32 : u32;
  return kSigned ? i64 : u64;
}

/// Appends a number or a string, encoded as in a file.
template <class T>
void append(std::string& encoded, const T& element) {
  if constexpr (Text<T>) {
    const std::string_view text = element;
    append<std::uint64_t>(encoded, text.size());
    encoded += text;
  } else {
    static_assert(std::is_arithmetic_v<T>);
    encoded.append(reinterpret_cast<const char*>(&element), sizeof element);
  }
}

}  // namespace headway::gguf
