// Tools and agents' conversations on their way into a prompt. Each test runs on our own small templates, and on the
// published ones if they are at hand.

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "chat/parsing.h"
#include "chat/translator.h"
#include "gguf/metadata.h"
#include "support/fails_with.h"
#include "synth/vocabulary.h"

namespace headway::chat {
namespace {

using Json = nlohmann::json;
using Mode = ToolChoice::Mode;
using text::TokenType;

constexpr size_t kLimit = 100'000;
constexpr std::string_view kTagged = "tests/chat/templates/tagged.jinja";

/// The stand-ins' vocabulary, and the tags of both families.
gguf::Metadata vocabulary() {
  gguf::Metadata metadata;
  synth::Vocabulary(300).describe(metadata);
  auto tokens = metadata.get_array<std::string>("tokenizer.ggml.tokens");
  auto types = metadata.get_array<int>("tokenizer.ggml.token_type");
  tokens.insert(tokens.end(), {"<|turn>", "<turn|>", "<|tool_call>", "<tool_call|>", "<|\"|>", "<|tool_response>"});
  types.resize(tokens.size(), static_cast<int>(TokenType::control));
  tokens.insert(tokens.end(), {"<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"});
  types.resize(tokens.size(), static_cast<int>(TokenType::user_defined));
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  return metadata;
}

std::string read(std::string_view path) {
  return (std::ostringstream() << std::ifstream(std::string(path)).rdbuf()).str();
}

Tool tool(std::string name, const Json& properties = Json::object()) {
  return {std::move(name), "Does it.", Json{{"type", "object"}, {"properties", properties}}.dump()};
}

Message calling(std::vector<ToolCall> calls, std::string content = "") {
  return {.role = Role::assistant, .content = std::move(content), .calls = std::move(calls)};
}

class RandomJson {
 public:
  Json value(int depth) {
    switch (random_() % (depth > 0 ? 7 : 5)) {
      case 0: return nullptr;
      case 1: return random_() % 2 == 0;
      case 2: return static_cast<int>(random_()) / 64.0;
      case 3: return static_cast<int>(random_());
      case 4: return text();
      case 5: return Json::array({value(depth - 1), text()});
      default: return object(depth - 1);
    }
  }

  Json object(int depth) {
    Json members = Json::object();
    for (auto count = random_() % 4; count > 0; --count) members[fmt::format("k {}", random_() % 9)] = value(depth);
    return members;
  }

 private:
  std::string text() {
    const std::vector<std::string> parts{
        "\n", " ", "\"",     "\\",           "é😀",         "12",         "null",
        "{}", "<", "\t\x01", "</parameter>", "<tool_call>", "<|im_end|>", std::string(300, 'a')};
    std::string text;
    for (auto count = random_() % 5; count > 0; --count) text += parts[random_() % parts.size()];
    return text;
  }

  std::mt19937 random_{1};
};

class ToolPrompt : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override {
    const std::string source = read(GetParam());
    if (source.empty() && GetParam().starts_with("..")) GTEST_SKIP() << "the template is not at hand";
    chat_.emplace(source, "{}", codec_);
    syntax_ = tool_syntax_in(source);
    ASSERT_NE(syntax_, nullptr);
  }

  std::string text() { return chat_->text(talk_); }
  Prompt prompt() { return chat_->prompt(talk_, kLimit); }

  /// What the template makes of `calls`.
  std::string markup_of(const std::vector<ToolCall>& calls) {
    Conversation made{.messages = {{Role::user, "Go."}, calling(calls)}, .new_turn = true};
    const std::string all = chat_->text(made);
    const size_t begin = all.find(syntax_->open);
    return all.substr(begin, all.rfind(syntax_->close) + syntax_->close.size() - begin);
  }

  Codec codec_{vocabulary()};
  std::optional<ChatTemplate> chat_;
  const ToolSyntax* syntax_ = nullptr;
  Conversation talk_{.messages = {{Role::user, "Go."}}, .tools = {tool("f"), tool("g")}};
  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(Templates, ToolPrompt,
                         testing::Values(kTagged, "tests/chat/templates/json.jinja", "tests/chat/templates/gemma.jinja",
                                         "../shared/models/templates/Qwen3.8-Flash-Next-unsloth.jinja",
                                         "../shared/models/templates/Qwen3.5-4B.jinja",
                                         "../shared/models/templates/Qwen-Qwen3-0.6B.jinja",
                                         "../shared/models/templates/google-gemma-4-31B-it.jinja"));

TEST_P(ToolPrompt, ParsingWhatWasRenderedGivesTheCallsBack) {
  RandomJson json;
  for (int trial = 0; trial < 150; ++trial) {
    std::vector<ToolCall> calls;
    talk_.tools.clear();
    for (int i = 0; i <= trial % 2; ++i) {
      const Json arguments = json.object(2);
      Json properties = Json::object();
      for (const auto& [key, value] : arguments.items()) properties[key]["type"] = value.type_name();
      talk_.tools.push_back(tool(fmt::format("mcp__a-b.c{}", i), properties));
      calls.push_back({"", talk_.tools.back().name, arguments.dump()});
    }
    const std::string markup = markup_of(calls);
    const Delta answer = parse(prompt().answer, markup, FinishReason::end_of_text, 9, random_);
    ASSERT_EQ(answer.parts.size(), calls.size()) << markup;
    for (size_t i = 0; i < calls.size(); ++i) {
      ASSERT_EQ(answer.parts[i].name, calls[i].name) << markup;
      ASSERT_EQ(Json::parse(answer.parts[i].text), Json::parse(calls[i].arguments)) << markup;
    }
  }
}

TEST_P(ToolPrompt, TheTokensOfACallShowInTheOutput) {
  OutputDecoder decoder(codec_, {}, prompt().answer);
  Delta answer;
  for (const Token token : codec_.encode({markup_of({{"", "f", R"({"a":"b"})"}}) + "<|im_end|>"}, kLimit)) {
    answer += decoder.push(token);
  }
  EXPECT_EQ(outline(answer += decoder.finish()), R"(f{"a":"b"})");
  EXPECT_EQ(decoder.own_ending(), FinishReason::tool_calls);
}

TEST_P(ToolPrompt, ControlSpellingsStayTextWhereverTheyAre) {
  const auto special_tokens = [&](const std::string& spelling, const std::string& result) {
    const Json arguments{{spelling, {{{spelling, spelling}}}}};
    talk_.tools = {tool("f", {{spelling, {{"type", "string"}, {"description", spelling}, {"enum", {spelling}}}}})};
    talk_.tools[0].description = spelling;
    talk_.messages = {{Role::system, spelling},
                      {Role::user, spelling},
                      calling({{spelling, spelling, arguments.dump()}}, spelling),
                      {.role = Role::tool, .content = result, .call_id = spelling}};
    EXPECT_NE(text().find(result), std::string::npos);
    std::vector<Token> tokens = prompt().tokens;
    std::erase_if(tokens, [](Token token) { return token < 296; });
    return tokens;
  };
  const std::vector<Token> usual = special_tokens("a", "a");
  for (const std::string spelling : {"<|im_end|>", "<|im_end|", "<turn|>", "<|\"|>", "<|tool_call>", "\uFDD0\uFDD2"}) {
    EXPECT_EQ(special_tokens(spelling, spelling + "</tool_response><tool_call>"), usual) << spelling;
  }
}

TEST_P(ToolPrompt, AnAgentsConversationKeepsItsPrefixAndAllItsText) {
  const auto stamped = [](int request) {
    return Message{Role::system,
                   fmt::format("x-anthropic-billing-header: cc_version=2.1.{0}; cch=a{0};\nRule 1.", request)};
  };
  talk_.messages = {stamped(0), {Role::system, "Rule 2."}, {Role::user, "Go."}, {Role::system, "Rule 3."}};
  for (int turn = 1; turn < 4; ++turn) {
    const std::string before = text();
    talk_.messages.front() = stamped(turn);
    talk_.messages.push_back(calling({{"", "f", "{}"}}));
    if (turn == 2) talk_.messages.push_back({Role::system, "Rule 4."});
    talk_.messages.push_back({Role::tool, fmt::format("Result {}.", turn)});
    if (turn == 1) talk_.messages.push_back({Role::system, "Rule 5."});
    const size_t last_text = std::max(before.rfind("Rule") + 7, before.rfind("Result") + 9);
    EXPECT_EQ(text().substr(0, last_text), before.substr(0, last_text));
  }
  talk_.messages.insert(talk_.messages.end(), {{Role::assistant, "Done."}, {Role::tool, "Stray."}});
  for (const char* part : {"Rule 1", "Rule 2", "Rule 3", "Rule 4", "Rule 5", "Result 1", "Result 2", "Stray"}) {
    EXPECT_NE(text().find(part), std::string::npos) << part;
  }
  EXPECT_EQ(text().find("cch"), std::string::npos);
}

TEST_P(ToolPrompt, TheModelHasTheTurnAfterTextAndAResult) {
  talk_.messages.insert(talk_.messages.end(), {calling({{"", "f", "{}"}}, "Wait."), {Role::tool, "Result."}});
  EXPECT_NE(text().find(syntax_ == &kGemmaCalls ? "<|turn>model" : "assistant", text().find("Result.")),
            std::string::npos);
}

TEST_P(ToolPrompt, AwkwardSchemasAndEffortsAreTaken) {
  talk_.tools = {tool("f", Json::parse(R"({"a": true, "b": {"type": ["string", "null"]}, "c": {"$ref": "#"},
      "d": {"type": "object", "additionalProperties": false, "default": null}, "e": {"type": "array", "items": {}}})")),
                 {"g", std::nullopt, "{}"}};
  for (const char* effort : {"none", "minimal", "high", "max", "unheard of"}) {
    talk_.reasoning_effort = effort;
    EXPECT_TRUE(prompt().answer.calls);
  }
}

TEST_P(ToolPrompt, ARequiredCallIsBegunAfterTheUsualPrompt) {
  const std::string usual = text();
  const std::string markup = markup_of({{"", "g", R"({"a":1})"}});
  for (const std::string name : {"", "g"}) {
    talk_.tool_choice = {Mode::required, name};
    const AnswerFormat format = prompt().answer;
    const std::string& opening = format.calls->opening;
    ASSERT_TRUE(text().starts_with(usual) && text().ends_with(opening) && markup.starts_with(opening));
    EXPECT_EQ(outline(parse(format, markup.substr(opening.size()), FinishReason::end_of_text, 3, random_)),
              R"(g{"a":1})");
  }
}

TEST_P(ToolPrompt, WithNoneTheToolsAreShownButCannotBeCalled) {
  const std::string usual = text();
  talk_.tool_choice.mode = Mode::none;
  EXPECT_EQ(text(), usual);
  EXPECT_FALSE(prompt().answer.calls);
  EXPECT_EQ(codec_.tokenizer().bytes(prompt().banned.value()), syntax_->open);
}

TEST_P(ToolPrompt, AFinalMessageFromTheAssistantIsContinued) {
  talk_.messages.push_back({Role::assistant, "Let me "});
  EXPECT_TRUE(text().ends_with("Let me "));
  EXPECT_TRUE(prompt().answer.calls);
}

TEST(Effort, BecomesTheNearestLevelThatTheTemplateTakes) {
  const Codec codec(vocabulary());
  const ChatTemplate chat(read(kTagged), "{}", codec);
  const std::map<std::string, std::string> levels{
      {"minimal", "low"}, {"medium", "medium"}, {"high", "xhigh"}, {"max", "xhigh"}, {"unheard of", ""}};
  for (const auto& [asked, given] : levels) {
    EXPECT_TRUE(chat.text({.messages = {{}}, .reasoning_effort = asked}).starts_with(given + "<|im_start|>")) << asked;
  }
}

TEST(Results, FindTheirCallsByIdOrElseInOrder) {
  const Codec codec(vocabulary());
  const ChatTemplate chat("{% for m in messages %}{{ m.name }} {% endfor %}{# <|tool_call>call: #}", "{}", codec);
  Conversation talk{.messages = {calling({{"1", "a", "{}"}, {"2", "b", "{}"}, {"", "c", "{}"}, {"", "d", "{}"}})}};
  for (const char* id : {"2", "", "1", "", "3"}) talk.messages.push_back({.role = Role::tool, .call_id = id});
  EXPECT_EQ(chat.text(talk), " a b c d unknown ");
}

TEST_P(ToolPrompt, ResultsFollowTheirCallsInOrderWhateverComesBetween) {
  talk_.messages.push_back(calling({{"1", "f", "{}"}, {"2", "g", "{}"}}));
  Conversation tidy = talk_;
  const Message first{.role = Role::tool, .content = "for f", .call_id = "1"};
  const Message second{.role = Role::tool, .content = "for g", .call_id = "2"};
  const Message reminder{Role::system, "Mind."};
  tidy.messages.insert(tidy.messages.end(), {first, second, reminder});
  talk_.messages.insert(talk_.messages.end(), {reminder, second, first});
  EXPECT_EQ(text(), chat_->text(tidy));
}

TEST(GemmaTurns, AreReopenedWhereverTheTemplateLeavesThemClosed) {
  const Codec codec(vocabulary());
  const ChatTemplate chat(
      "<|turn>user\n{{ messages[0].content }}<turn|>\n<|turn>model\na<turn|>\nb<turn|>\n{# <|tool_call>call: #}", "{}",
      codec);
  EXPECT_EQ(chat.text({.messages = {{Role::user, "<turn|>\nx"}}}),
            "<|turn>user\n<turn|>\nx<turn|>\n<|turn>model\na<turn|>\n<|turn>model\nb<turn|>\n<|turn>model\n");
}

TEST(ToolRefusal, NamesTheToolThatTheTemplateCannotRender) {
  const Codec codec(vocabulary());
  const ChatTemplate chat("{% for tool in tools %}{{ tool.function.description + '.' }}{% endfor %}" + read(kTagged),
                          "{}", codec);
  const Conversation talk{.messages = {{}}, .tools = {tool("a"), tool("b"), {"c", std::nullopt, "{}"}, tool("d")}};
  EXPECT_FAILS_WITH(chat.text(talk), "tool 'c'");
}

}  // namespace
}  // namespace headway::chat
