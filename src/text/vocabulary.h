#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace headway::text {

/// Numbered as in GGUF's `tokenizer.ggml.token_type`.
enum class TokenType : std::uint8_t { normal = 1, unknown = 2, control = 3, user_defined = 4, unused = 5, byte = 6 };

/// What merges start from, and how ordinary tokens are spelled.
enum class Alphabet : std::uint8_t {
  bytes,       // in GPT-2's printable stand-ins; a pre-tokenizer cuts the text into words
  characters,  // as they are, but U+2581 for a space; one that is no token falls back to tokens spelled <0xNN>
};

/// A BPE vocabulary, as model files store it.
struct Vocabulary {
  std::vector<std::string> tokens;  // by id; ordinary ones in the alphabet, the others as plain text
  std::vector<TokenType> types;     // by id
  std::vector<std::string> merges;  // "left right", the first to apply first
  std::string pre_tokenizer;        // "qwen35", "smollm", ...
  Alphabet alphabet = Alphabet::bytes;
};

}  // namespace headway::text
