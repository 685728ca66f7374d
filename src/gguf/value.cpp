#include "gguf/value.h"

#include <array>
#include <bit>

namespace headway::gguf {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are copied to and from files as they are");

template <class T>
T take(std::string_view& encoded) {
  T number{};
  encoded.copy(reinterpret_cast<char*>(&number), sizeof number);
  encoded.remove_prefix(sizeof number);
  return number;
}

}  // namespace

size_t fixed_bytes(ValueType type) {
  constexpr std::array<size_t, 13> kBytes{1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};
  return kBytes.at(static_cast<size_t>(type));
}

Element take_element(ValueType type, std::string_view& encoded) {
  switch (type) {
    case ValueType::u8: return std::uint64_t{take<std::uint8_t>(encoded)};
    case ValueType::u16: return std::uint64_t{take<std::uint16_t>(encoded)};
    case ValueType::u32: return std::uint64_t{take<std::uint32_t>(encoded)};
    case ValueType::u64: return take<std::uint64_t>(encoded);
    case ValueType::i8: return std::int64_t{take<std::int8_t>(encoded)};
    case ValueType::i16: return std::int64_t{take<std::int16_t>(encoded)};
    case ValueType::i32: return std::int64_t{take<std::int32_t>(encoded)};
    case ValueType::i64: return take<std::int64_t>(encoded);
    case ValueType::f32: return double{take<float>(encoded)};
    case ValueType::f64: return take<double>(encoded);
    case ValueType::boolean: return take<std::uint8_t>(encoded) != 0;
    case ValueType::string:
    case ValueType::array: break;
  }
  const auto length = take<std::uint64_t>(encoded);
  const std::string_view text = encoded.substr(0, length);
  encoded.remove_prefix(length);
  return text;
}

}  // namespace headway::gguf
