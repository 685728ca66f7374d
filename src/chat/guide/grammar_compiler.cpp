#include "chat/guide/grammar_compiler.h"

#include <nlohmann/json.hpp>
#include <variant>

#include "base/error.h"
#include "base/portable.h"
#include "chat/guide/gemma_grammar.h"
#include "chat/guide/grammar_check.h"
#include "chat/guide/schema_check.h"
#include "chat/tools/tool_syntax.h"
#include "text/ordered_json.h"

namespace {

/// The first thing that XGrammar has said on this thread. It warns of what it ignores.
thread_local std::string warning;

}  // namespace

namespace xgrammar {

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): it asks for these, the last by xgrammar.sed
[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  throw headway::Error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& message) {
  if (warning.empty() && message.find("oneOf") == std::string::npos) warning = message;
}

void RunTasks(const std::vector<std::function<void()>>& tasks, int threads) {
  headway::chat::Allowance::share(tasks, threads);
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace xgrammar

namespace headway::chat {
namespace {

using Kind = Constraint::Kind;

constexpr std::int64_t kKeptBytes = std::int64_t{256} << 20;  // docs/limits.md states it

xgrammar::TokenizerInfo describe(const Codec& codec) {
  std::vector<std::string> spellings(codec.tokenizer().size());
  for (Token token = 0; token < std::ssize(spellings); ++token) spellings[token] = codec.output_bytes(token);
  return {spellings, xgrammar::VocabType::RAW, round_up(codec.tokenizer().size(), 32),
          std::vector(codec.end_tokens().begin(), codec.end_tokens().end())};
}

/// The structural tag of calls, with a grammar in place of each schema in the style that XGrammar lacks.
std::string with_gemma_grammars(const std::string& json, const JsonGrammar& json_grammar) {
  auto calls = text::parse_ordered_json(json);
  for (auto& tag : calls["format"]["tags"]) {
    auto& content = tag["content"];
    if (content["style"].get<std::string>() != kGemmaCalls.schema_style) continue;
    content = {{"type", "grammar"}, {"grammar", gemma_grammar(content["json_schema"].dump(), json_grammar)}};
  }
  return calls.dump();
}

xgrammar::Grammar from_structural_tag(const std::string& json) {
  const auto result = xgrammar::Grammar::FromStructuralTag(json);
  if (const auto* errors = std::get_if<xgrammar::StructuralTagError>(&result))
    std::visit([](const std::exception& error) { fail("{}", error.what()); }, *errors);
  return std::get<xgrammar::Grammar>(result);
}

/// Only XGrammar's part of the work goes through `spend`, since ours may not be interrupted.
xgrammar::Grammar convert(const Constraint& constraint, const std::function<void(const Allowance::Work&)>& spend) {
  using xgrammar::Grammar;
  const std::string& text = constraint.text;
  Grammar grammar{xgrammar::NullObj{}};
  warning.clear();
  if (constraint.kind == Kind::grammar) {
    check_grammar(text);
    spend([&] { grammar = Grammar::FromEBNF(text); });
  } else if (constraint.kind == Kind::calls) {
    const std::string calls = with_gemma_grammars(text, [&](const std::string& schema) {
      std::string rules;
      spend([&] { rules = Grammar::FromJSONSchema(schema).ToString(); });
      return rules;
    });
    spend([&] { grammar = from_structural_tag(calls); });
  } else {
    check_schema(text);
    spend([&] {
      grammar = Grammar::FromJSONSchema(text, /*any_whitespace=*/true, {}, {}, /*strict_mode=*/true, kMostWhiteSpace);
    });
  }
  if (!warning.empty()) fail("it cannot be enforced in full: {}", warning);
  return grammar;
}

}  // namespace

GrammarCompiler::Result GrammarCompiler::get(const Constraint& constraint) {
  std::promise<Result> promise;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Shelf> shelf = current_shelf();
  const auto [entry, is_new] = shelf->results.try_emplace(constraint, promise.get_future());
  const std::shared_future<Result> result = entry->second;
  lock.unlock();
  if (is_new) compile(constraint, shelf, promise);
  return result.get();
}

std::shared_ptr<GrammarCompiler::Shelf> GrammarCompiler::current_shelf() {
  if (!vocabulary_) vocabulary_ = describe(codec_);
  if (!shelf_)
    shelf_ = std::make_shared<Shelf>(Shelf{{*vocabulary_, settings_.threads, /*cache_enabled=*/true, kKeptBytes}});
  return shelf_;
}

void GrammarCompiler::compile(const Constraint& constraint, const std::shared_ptr<Shelf>& shelf,
                              std::promise<Result>& promise) {
  const std::shared_ptr<CompiledGrammar> result(new CompiledGrammar{
      Allowance(fmt::format("it takes over {} s to compile; simplify it", settings_.patience.count()))});
  const auto spend =
      std::bind_front(&Allowance::spend, &result->allowance, Allowance::Clock::now() + settings_.patience);
  std::exception_ptr failure;
  try {
    const xgrammar::Grammar grammar = convert(constraint, spend);
    spend([&] { result->grammar = shelf->compiler.CompileGrammar(grammar); });
  } catch (...) {
    failure = std::current_exception();
  }
  failure ? promise.set_exception(failure) : promise.set_value(result);

  const std::lock_guard lock(mutex_);
  if (failure) shelf->results.erase(constraint);  // it may have failed only because others were busy
  // Even a failure leaves the masks of rules behind.
  shelf->bytes += result->allowance.bytes() + std::ssize(constraint.text);
  if (shelf->bytes > kKeptBytes && shelf_ == shelf) shelf_.reset();
}

}  // namespace headway::chat
