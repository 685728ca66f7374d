#include "server/text_endpoints.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "chat/utf8_assembler.h"
#include "server/dialect.h"
#include "server/message_fields.h"
#include "server/request_limits.h"
#include "text/unicode.h"

namespace headway::server {
namespace {

std::vector<Token> within_limit(const auto& encode) {
  try {
    return encode(kMaxCountedTokens);
  } catch (const text::TooManyTokens&) {
    fail<engine::InvalidRequest>("the text has more than {} tokens", kMaxCountedTokens);
  }
}

/// Text if it is whole characters, and otherwise its bytes.
Json piece(std::string_view bytes) {
  if (text::valid_utf8_prefix(bytes) == bytes) return bytes;
  return std::vector<std::uint8_t>(bytes.begin(), bytes.end());
}

}  // namespace

std::string tokenize(const Field& body, const chat::Translator& translator) {
  using text::ControlTokens;
  const text::Tokenizer& tokenizer = translator.codec().tokenizer();
  const auto control = body["parse_special"].boolean_or(true) ? ControlTokens::parse : ControlTokens::as_text;
  auto tokens = within_limit([&](size_t limit) { return tokenizer.encode(body["content"].text(), control, limit); });
  if (body["add_special"].boolean_or(false)) translator.codec().add_bos(tokens);
  if (!body["with_pieces"].boolean_or(false)) return fmt::format(R"({{"tokens":[{}]}})", fmt::join(tokens, ","));

  std::string entries;
  for (const Token token : tokens) {
    if (!entries.empty()) entries += ',';
    entries += to_text({{"id", token}, {"piece", piece(tokenizer.bytes(token))}});
  }
  return fmt::format(R"({{"tokens":[{}]}})", entries);
}

std::string detokenize(const Field& body, const chat::Translator& translator) {
  const text::Tokenizer& tokenizer = translator.codec().tokenizer();
  const Field tokens = body["tokens"];
  chat::Utf8Assembler characters;
  std::string content;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Field token = tokens.item(i);
    if (token.integer() < 0 || token.integer() >= tokenizer.size()) {
      token.refuse(fmt::format("must be from 0 to {}", tokenizer.size() - 1));
    }
    content += characters.push(tokenizer.bytes(token.integer()));
  }
  return to_text({{"content", content + characters.finish()}});
}

std::string apply_template(const Field& body, const chat::Translator& translator) {
  return to_text({{"prompt", translator.chat_template().text(read_chat_conversation(body))}});
}

std::string count_anthropic_tokens(const Field& body, const chat::Translator& translator) {
  const chat::Conversation conversation = read_anthropic_conversation(body);
  const auto encode = [&](size_t limit) { return translator.chat_template().prompt(conversation, limit).tokens; };
  return to_text({{"input_tokens", within_limit(encode).size()}});
}

}  // namespace headway::server
