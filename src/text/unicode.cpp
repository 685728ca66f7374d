#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <vector>

namespace headway::text {
namespace {

constexpr size_t kLongestCharacter = 4;      // in bytes
constexpr size_t kLongestDecomposition = 4;  // canonical, in code points

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc_map does all three steps, but orders combining marks in quadratic time.
void append_nfc(std::string_view text, std::string& out) {
  std::vector<utf8proc_int32_t> codes;
  codes.reserve(text.size() + 1);
  while (!text.empty()) {
    std::array<utf8proc_int32_t, kLongestDecomposition> parts{};
    const auto code = static_cast<utf8proc_int32_t>(take_character(text).code.value_or(0));
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    std::copy_n(parts.begin(), count, std::back_inserter(codes));
  }

  const auto is_mark = [](utf8proc_int32_t code) { return combining_class(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    std::stable_sort(begin, end, [](auto a, auto b) { return combining_class(a) < combining_class(b); });
  }

  const auto count = std::ssize(codes);
  codes.push_back(0);  // room for the terminator of the UTF-8 that is written in place
  const auto size = utf8proc_reencode(codes.data(), count, utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
  out.append(reinterpret_cast<const char*>(codes.data()), size);
}

}  // namespace

Character first_character(std::string_view text) {
  if (is_ascii(text.front())) return {text.front(), text.substr(0, 1)};
  utf8proc_int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (size < 0) return {std::nullopt, text.substr(0, 1)};
  return {code, text.substr(0, size)};
}

Character last_character(std::string_view text) {
  for (size_t size = 1; size <= std::min(text.size(), kLongestCharacter); ++size) {
    const Character last = first_character(text.substr(text.size() - size));
    if (last.code && last.bytes.size() == size) return last;
  }
  return {std::nullopt, text.substr(text.size() - 1)};
}

Character take_character(std::string_view& text) {
  const Character first = first_character(text);
  text.remove_prefix(first.bytes.size());
  return first;
}

std::string to_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, kLongestCharacter> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

std::string_view valid_utf8_prefix(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    if (!take_character(rest).code) return text.substr(0, text.size() - rest.size() - 1);
  }
  return text;
}

std::string to_nfc(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  // ASCII is already normal, except that the last character of a run may take the marks that follow it.
  for (auto done = text.begin(); done != text.end();) {
    auto begin = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(begin, text.end(), is_ascii);
    if (begin != done) --begin;
    out.append(done, begin);
    append_nfc({begin, end}, out);
    done = end;
  }
  return out;
}

}  // namespace headway::text
