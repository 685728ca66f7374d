#include "synth/vocabulary.h"

#include <cstdint>
#include <string>
#include <vector>

#include "text/token_table.h"
#include "text/unicode.h"
#include "text/vocabulary.h"

namespace headway::synth {
namespace {

using text::TokenType;

/// No vowels, so that no word means anything.
constexpr std::string_view kLetters = "bcdfghjklmnpqrstvwxz";

constexpr std::string_view kChatTemplate =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content or '' }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

/// By byte, in GPT-2's alphabet. The stand-ins for invisible bytes come last there, and so replace the bytes
/// themselves.
std::vector<std::string> byte_spellings() {
  constexpr char32_t kEndOfAlphabet = 0x144;
  std::vector<std::string> spellings(256);
  for (char32_t code = 0; code < kEndOfAlphabet; ++code) {
    std::string byte;
    text::append_spelled_bytes(text::to_utf8(code), byte);
    spellings[static_cast<unsigned char>(byte[0])] = text::to_utf8(code);
  }
  return spellings;
}

}  // namespace

void Vocabulary::describe(gguf::Metadata& metadata) const {
  std::vector<std::string> tokens = byte_spellings();
  std::vector<std::string> merges;
  // A word is a space or an earlier word, plus a letter. So generated text is tokenized into the same words again.
  for (size_t index = 0; std::ssize(tokens) < end_of_text(); ++index) {
    const std::string stem = tokens[index < kLetters.size() ? ' ' : kFirstWord + index / kLetters.size() - 1];
    const char letter = kLetters[index % kLetters.size()];
    tokens.push_back(stem + letter);
    merges.push_back(stem + ' ' + letter);
  }
  std::vector types(tokens.size(), static_cast<std::int32_t>(TokenType::normal));
  tokens.insert(tokens.end(), {"<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|pad|>"});
  types.resize(tokens.size(), static_cast<std::int32_t>(TokenType::control));

  metadata.set("tokenizer.ggml.model", "gpt2");
  metadata.set("tokenizer.ggml.pre", "qwen35");
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.merges", merges);
  metadata.set<std::uint32_t>("tokenizer.ggml.bos_token_id", end_of_text());
  metadata.set<std::uint32_t>("tokenizer.ggml.eos_token_id", end_of_turn());
  metadata.set("tokenizer.ggml.add_bos_token", false);
  metadata.set("tokenizer.chat_template", kChatTemplate);
}

}  // namespace headway::synth
