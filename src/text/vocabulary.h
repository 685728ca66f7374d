#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace headway::text {

/// Numbered as in GGUF's `tokenizer.ggml.token_type`.
enum class TokenType : std::uint8_t { normal = 1, unknown = 2, control = 3, user_defined = 4, unused = 5, byte = 6 };

/// A byte-level BPE vocabulary, as model files store it.
struct Vocabulary {
  std::vector<std::string> tokens;  // by id; normal ones in GPT-2's printable alphabet, the others as plain text
  std::vector<TokenType> types;     // by id
  std::vector<std::string> merges;  // "left right", the first to apply first
  std::string pre_tokenizer;        // "qwen35", "smollm", ...
};

}  // namespace headway::text
