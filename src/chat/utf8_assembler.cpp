#include "chat/utf8_assembler.h"

#include <algorithm>
#include <bit>

#include "text/unicode.h"

namespace headway::chat {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

/// A character's first byte has as many leading ones as the character has bytes; each later byte has one.
int leading_ones(char byte) { return std::countl_one(static_cast<unsigned char>(byte)); }

bool is_cut_off(std::string_view bytes) {
  return leading_ones(bytes.front()) > std::ssize(bytes) &&
         std::ranges::all_of(bytes.substr(1), [](char byte) { return leading_ones(byte) == 1; });
}

}  // namespace

std::string Utf8Assembler::push(std::string_view bytes) {
  held_ += bytes;
  return release(true);
}

std::string Utf8Assembler::finish() { return release(false); }

std::string Utf8Assembler::release(bool more_to_come) {
  std::string released;
  std::string_view rest = held_;
  while (!rest.empty() && !(more_to_come && is_cut_off(rest))) {
    const text::Character character = text::take_character(rest);
    released += character.code ? character.bytes : kReplacement;
  }
  held_.erase(0, held_.size() - rest.size());
  return released;
}

}  // namespace headway::chat
