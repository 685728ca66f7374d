#include "chat/guide/guides.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "chat/guide/call_grammar.h"

namespace headway::chat {
namespace {

using engine::InvalidRequest;

/// Enough of a prompt's end to hold a think tag.
std::string ending_of(std::span<const Token> prompt, const Codec& codec) {
  constexpr size_t kTokens = 32;
  std::string text;
  for (const Token token : prompt.last(std::min(kTokens, prompt.size()))) text += codec.prompt_bytes(token);
  return text;
}

void go_through(const Message& continued, Matcher& matcher) {
  try {
    if (matcher.accept(continued.content)) return;
  } catch (const Error& error) {
    fail<InvalidRequest>("the last message cannot be continued: {}", error.what());
  }
  fail<InvalidRequest>("the last message, which is to be continued, does not begin as the schema or grammar asks");
}

}  // namespace

Guides::Guides(const Codec& codec, GuideChoice defaults)
    : codec_(codec), defaults_(std::move(defaults)), grammars_(codec) {
  if (defaults_.constraint) static_cast<void>(grammars_.start(*defaults_.constraint));
}

void Guides::attach(const Request& request, const AnswerFormat& answer, engine::Request& translated) const {
  AnswerRules rules{.start = answer.start, .tags = answer.tags};
  add_budget(request, translated.prompt, rules);
  add_constraint(request, answer, rules);
  if (!rules.budget && !rules.content) return;

  // In the sampler, a ban of all that a mask allows would leave nothing to choose from.
  std::erase_if(translated.biases, [&](const ops::Scored& bias) {
    if (std::isinf(bias.value)) rules.banned.push_back(bias.token);
    return std::isinf(bias.value);
  });
  translated.make_guide = [&codec = codec_, shared = std::make_shared<const AnswerRules>(std::move(rules))] {
    return std::make_unique<AnswerGuide>(codec, *shared);
  };
}

void Guides::add_budget(const Request& request, std::span<const Token> prompt, AnswerRules& rules) const {
  // Nothing tells whether a raw prompt is a chat, so the flag does not bear on it.
  const bool is_raw = std::holds_alternative<RawPrompt>(request.input);
  const int usual = is_raw ? kNoBudget : defaults_.reasoning_budget.value_or(kNoBudget);
  const int budget = request.guide.reasoning_budget.value_or(usual);
  if (budget == kNoBudget) return;
  if (is_raw) rules.start = section_after(ending_of(prompt, codec_), rules.tags);
  if (rules.start == Section::content) return;
  rules.budget = budget;
  rules.budget_message = request.guide.budget_message.value_or(defaults_.budget_message.value_or(""));
}

void Guides::add_constraint(const Request& request, const AnswerFormat& answer, AnswerRules& rules) const {
  const auto& constraint = request.guide.constraint ? request.guide.constraint : defaults_.constraint;
  const auto* conversation = std::get_if<Conversation>(&request.input);
  const bool must_call = answer.calls && !answer.calls->opening.empty();
  if (answer.calls && (must_call || std::ranges::any_of(conversation->tools, &Tool::strict))) {
    (constraint && !must_call ? rules.calls : rules.content)
        .emplace(start_calls(grammars_, *conversation, *answer.calls));
  }
  if (!constraint || must_call) return;

  Matcher& matcher = rules.content.emplace(grammars_.start(*constraint));
  if (conversation != nullptr && conversation->is_continued())
    return go_through(conversation->messages.back(), matcher);
  if (!answer.calls) return;
  const std::vector<Token> tag = codec_.tokenizer().encode(answer.calls->syntax.open, text::ControlTokens::parse);
  if (tag.size() != 1) fail<InvalidRequest>("this model cannot take 'tools' together with a schema or a grammar");
  rules.call_start = tag.front();
}

}  // namespace headway::chat
