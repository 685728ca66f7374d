#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "chat/translator.h"
#include "gguf/metadata.h"

namespace headway::chat {
namespace {

using text::TokenType;
using Tokens = std::vector<Token>;

enum : Token { kEos = 256, kBos, kTurn, kTurnEnd, kToolResponse, kThink, kChannel, kChannelEnd };

constexpr std::string_view kShortTemplate =
    "{{ bos_token }}{% if enable_thinking %}<|think|>{% endif %}<|turn>user\n{{ messages[0].content }}<turn|>\n"
    "<|turn>model\n{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}";

class Gemma : public testing::Test {
 protected:
  /// Ids below 256 are the bytes. The types and the BOS flag are the least helpful that a file may have.
  Gemma() {
    std::vector<std::string> tokens;
    for (int byte = 0; byte < kEos; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
    std::vector types(tokens.size(), static_cast<int>(TokenType::byte));
    tokens.insert(tokens.end(), {"<eos>", "<bos>", "<|turn>", "<turn|>", "<|tool_response>", "<|think|>", "<|channel>",
                                 "<channel|>"});
    types.resize(tokens.size(), static_cast<int>(TokenType::control));
    types[kEos] = static_cast<int>(TokenType::normal);
    types[kToolResponse] = static_cast<int>(TokenType::user_defined);
    metadata_.set("tokenizer.ggml.model", "gemma4");
    metadata_.set("tokenizer.ggml.tokens", tokens);
    metadata_.set("tokenizer.ggml.token_type", types);
    metadata_.set("tokenizer.ggml.merges", std::vector<std::string>{});
    metadata_.set<Token>("tokenizer.ggml.bos_token_id", kBos);
    metadata_.set<Token>("tokenizer.ggml.eos_token_id", kTurnEnd);
    metadata_.set("tokenizer.ggml.add_bos_token", false);
    metadata_.set("tokenizer.chat_template", kShortTemplate);
  }

  static Request asking(std::string content, const char* effort) {
    return {.input = Conversation{.messages = {{Role::user, std::move(content)}}, .reasoning_effort = effort}};
  }

  Tokens prompt_of(const Request& request) { return Translator(metadata_, {}).translate(request, 200).request.prompt; }

  Tokens encoded(const std::string& text) {
    return Codec(metadata_).tokenizer().encode(text, text::ControlTokens::parse);
  }

  /// The reasoning and the content, with a bar between them, if the model writes `text`.
  std::string answer(const Request& request, const std::string& text) {
    const Translator translator(metadata_, {});
    OutputDecoder decoder = translator.translate(request, 200).decoder;
    Delta all;
    for (const Token token : encoded(text)) {
      if (!decoder.own_ending()) all += decoder.push(token);
    }
    all += decoder.finish();
    return all.reasoning() + "|" + all.content();
  }

  void expect_a_sound_conversation() {
    EXPECT_EQ(prompt_of(asking("hi", "none")),
              encoded("<bos><|turn>user\nhi<turn|>\n<|turn>model\n<|channel>thought\n<channel|>"));
    EXPECT_EQ(answer(asking("hi", "none"), "Hello.<turn|>"), "|Hello.");
    EXPECT_EQ(std::ranges::count(prompt_of(asking("hi", "high")), kThink), 1);
    EXPECT_EQ(answer(asking("hi", "high"), "<|channel>thought\nA greeting.\n<channel|>Hello."), "A greeting.|Hello.");
    EXPECT_EQ(answer(asking("hi", "high"), "<think>a</think>b"), "|<think>a</think>b");
  }

  gguf::Metadata metadata_;
};

TEST_F(Gemma, APromptHasExactlyOneBos) {
  EXPECT_EQ(prompt_of({.input = RawPrompt{"A"}}), (Tokens{kBos, 'A'}));
  EXPECT_EQ(prompt_of({.input = RawPrompt{"<bos>A"}}), (Tokens{kBos, 'A'}));
  EXPECT_EQ(std::ranges::count(prompt_of(asking("<bos>", "none")), kBos), 1);
}

TEST_F(Gemma, ThreeTokensEndAnAnswerAndAUserCannotWriteThem) {
  for (const std::string end : {"<eos>", "<turn|>", "<|tool_response>"}) {
    EXPECT_EQ(answer(asking("hi", "none"), "a" + end + "b"), "|a");
    EXPECT_EQ(prompt_of(asking(end, "none")).size(), prompt_of(asking("", "none")).size() + end.size());
  }
}

TEST_F(Gemma, TheThinkingChannelIsReasoning) { expect_a_sound_conversation(); }

TEST_F(Gemma, SoItIsWithThePublishedTemplate) {
  const std::ifstream file("../shared/models/templates/google-gemma-4-31B-it.jinja");
  if (!file) GTEST_SKIP() << "the template is not at hand";
  metadata_.set("tokenizer.chat_template", (std::ostringstream() << file.rdbuf()).str());
  expect_a_sound_conversation();
}

}  // namespace
}  // namespace headway::chat
