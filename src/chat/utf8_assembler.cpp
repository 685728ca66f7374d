#include "chat/utf8_assembler.h"

#include <utf8proc.h>

#include <algorithm>

namespace headway::chat {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

bool is_cut_off(std::string_view bytes) {
  const auto is_continuation = [](char byte) { return (byte & 0xC0) == 0x80; };
  return utf8proc_utf8class[static_cast<unsigned char>(bytes.front())] > std::ssize(bytes) &&
         std::ranges::all_of(bytes.substr(1), is_continuation);
}

}  // namespace

std::string Utf8Assembler::push(std::string_view bytes) {
  held_ += bytes;
  return release(true);
}

std::string Utf8Assembler::finish() { return release(false); }

std::string Utf8Assembler::release(bool more_to_come) {
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty() && !(more_to_come && is_cut_off(rest))) {
    utf8proc_int32_t code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest.data()), std::ssize(rest), &code);
    text += length > 0 ? rest.substr(0, length) : kReplacement;
    rest.remove_prefix(length > 0 ? length : 1);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

}  // namespace headway::chat
