#include "chat/codec.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "chat/tools/tool_syntax.h"
#include "chat/tools/value_reader.h"
#include "gguf/metadata.h"

namespace headway::chat {
namespace {

constexpr auto kEndKeys = std::to_array<std::string_view>({"eos", "eot", "eom"});

// Many files name only one of the control tokens that their model ends on.
constexpr auto kEndSpellings = std::to_array<std::string_view>(
    {"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|end|>", "<end_of_turn>"});

constexpr auto kGemmaEnds = std::to_array<std::string_view>({"<eos>", "<turn|>", "<|tool_response>"});
constexpr auto kGemmaChannelTags = std::to_array<std::string_view>({"<|channel>", "<channel|>"});
constexpr auto kGemmaToolTags = std::to_array<std::string_view>(
    {"<|tool>", "<tool|>", "<tool_response|>", kGemmaCalls.open, kGemmaCalls.close, kGemmaQuote});

constexpr std::array kCallSpellings{kTaggedCalls.open, kTaggedCalls.close, kGemmaCalls.open, kGemmaCalls.close,
                                    kGemmaQuote};

bool is_gemma(const gguf::Metadata& metadata) {
  return metadata.get<std::string_view>("tokenizer.ggml.model") == "gemma4";
}

/// Files differ in the types of these tokens. Those that end a turn or frame a tool must not come from a user's text,
/// and the channel's tags must show in the output for reasoning to be told apart.
void settle_gemma_types(text::Vocabulary& vocabulary) {
  for (size_t token = 0; token < std::min(vocabulary.tokens.size(), vocabulary.types.size()); ++token) {
    const std::string& spelling = vocabulary.tokens[token];
    if (std::ranges::count(kGemmaEnds, spelling) + std::ranges::count(kGemmaToolTags, spelling) > 0) {
      vocabulary.types[token] = text::TokenType::control;
    }
    if (std::ranges::count(kGemmaChannelTags, spelling) > 0) vocabulary.types[token] = text::TokenType::user_defined;
  }
}

text::Vocabulary read_vocabulary(const gguf::Metadata& metadata) {
  const bool gemma = is_gemma(metadata);
  if (const auto model = metadata.get<std::string_view>("tokenizer.ggml.model"); model != "gpt2" && !gemma) {
    fail("the model's tokenizer is of the kind '{}'; only 'gpt2' and 'gemma4' are supported", model);
  }
  text::Vocabulary vocabulary{
      .tokens = metadata.get_array<std::string>("tokenizer.ggml.tokens"),
      .merges = metadata.get_array<std::string>("tokenizer.ggml.merges"),
      .pre_tokenizer = gemma ? "" : metadata.get<std::string>("tokenizer.ggml.pre"),
      .alphabet = gemma ? text::Alphabet::characters : text::Alphabet::bytes,
  };
  for (const auto type : metadata.get_array<std::uint8_t>("tokenizer.ggml.token_type")) {
    vocabulary.types.push_back(static_cast<text::TokenType>(type));
  }
  if (gemma) settle_gemma_types(vocabulary);
  return vocabulary;
}

std::optional<Token> read_token(const gguf::Metadata& metadata, std::string_view role, int vocabulary) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const auto token = metadata.find<Token>(key);
  if (token && (*token < 0 || *token >= vocabulary)) fail("{} is {}, but there are {} tokens", key, *token, vocabulary);
  return token;
}

/// Llama 3's files start with BOS without saying so, and the first of Gemma 4's although they deny it.
bool wants_bos(const gguf::Metadata& metadata) {
  if (is_gemma(metadata)) return true;
  return metadata.find<bool>("tokenizer.ggml.add_bos_token")
      .value_or(metadata.get<std::string_view>("tokenizer.ggml.pre") == "llama-bpe");
}

}  // namespace

Codec::Codec(const gguf::Metadata& metadata)
    : tokenizer_(read_vocabulary(metadata)),
      spellings_(tokenizer_),
      bos_(read_token(metadata, "bos", tokenizer_.size())),
      eos_(read_token(metadata, "eos", tokenizer_.size())),
      wants_bos_(wants_bos(metadata)) {
  const auto add_end = [&](std::optional<Token> token) {
    if (token && std::ranges::count(end_tokens_, *token) == 0) end_tokens_.push_back(*token);
  };
  for (const std::string_view role : kEndKeys) add_end(read_token(metadata, role, tokenizer_.size()));
  for (const std::string_view spelling : kEndSpellings) add_end(spellings_.find(spelling));
  for (const std::string_view spelling : kGemmaEnds) add_end(spellings_.find(spelling));
  for (const std::string_view spelling : kCallSpellings) {
    if (const auto token = spellings_.find(spelling)) call_tokens_.push_back(*token);
  }
}

std::vector<Token> Codec::encode(const RawPrompt& prompt, size_t limit) const {
  std::vector<Token> tokens = tokenizer_.encode(prompt, text::ControlTokens::parse, limit);
  if (!prompt.empty() && std::holds_alternative<std::string>(prompt.front())) add_bos(tokens);
  return tokens;
}

std::vector<Token> Codec::encode_rendered(std::string_view rendered, size_t limit) const {
  std::vector<Token> tokens = tokenizer_.encode(spellings_.split(rendered), text::ControlTokens::as_text, limit);
  add_bos(tokens);
  return tokens;
}

std::string Codec::spell_rendered(std::string_view rendered) const {
  std::string text;
  for (const Piece& piece : spellings_.split(rendered)) {
    const auto* token = std::get_if<Token>(&piece);
    text += token != nullptr ? tokenizer_.bytes(*token) : std::get<std::string>(piece);
  }
  return text;
}

std::string_view Codec::output_bytes(Token token) const {
  // A model's output matrix may be padded past its tokenizer.
  if (token >= tokenizer_.size()) return "";
  return tokenizer_.is_control(token) && std::ranges::count(call_tokens_, token) == 0 ? "" : tokenizer_.bytes(token);
}

void Codec::add_bos(std::vector<Token>& tokens) const {
  if (wants_bos_ && bos_ && (tokens.empty() || tokens.front() != *bos_)) tokens.insert(tokens.begin(), *bos_);
}

}  // namespace headway::chat
