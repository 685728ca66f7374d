#include "chat/guide/grammar.h"

#include <utility>

#include "chat/guide/grammar_compiler.h"
#include "engine/request.h"

namespace headway::chat {
namespace {

constexpr std::chrono::seconds kStepPatience{1};  // docs/limits.md states it

std::string_view name_of(Constraint::Kind kind) {
  return kind == Constraint::Kind::grammar ? "grammar" : "JSON schema";
}

}  // namespace

struct Matcher::State {
  explicit State(GrammarCompiler::Result grammar) : compiled(std::move(grammar)) {}

  void spend(const Allowance::Work& work) { allowance.spend(Allowance::Clock::now() + kStepPatience, work); }
  [[nodiscard]] size_t words() const { return mask_words(compiled->grammar.GetTokenizerInfo().GetVocabSize()); }

  GrammarCompiler::Result compiled;
  Allowance allowance{
      fmt::format("the grammar takes over {} s to follow for one step; make it less ambiguous", kStepPatience.count())};
  xgrammar::GrammarMatcher matcher{xgrammar::NullObj{}};
};

Matcher::Matcher(std::unique_ptr<State> state) : state_(std::move(state)) {}

Matcher::Matcher(const Matcher& other) : state_(std::make_unique<State>(other.state_->compiled)), steps_(other.steps_) {
  state_->spend([&] { state_->matcher = other.state_->matcher.Fork(); });
}

Matcher::Matcher(Matcher&& other) noexcept = default;
Matcher::~Matcher() = default;

bool Matcher::accept(Token token) {
  return try_step([&] { return state_->matcher.AcceptToken(token); });
}

bool Matcher::accept(std::string_view text) {
  return try_step([&] { return state_->matcher.AcceptString(std::string(text)); });
}

bool Matcher::try_step(const std::function<bool()>& step) {
  bool is_accepted = false;
  state_->spend([&] { is_accepted = step(); });
  steps_ += is_accepted ? 1 : 0;
  return is_accepted;
}

void Matcher::return_to(int steps) {
  if (steps < steps_ && !state_->allowance.is_spent()) state_->matcher.Rollback(std::exchange(steps_, steps) - steps);
}

bool Matcher::has_ended() const { return state_->matcher.IsTerminated(); }

void Matcher::fill(TokenMask mask) {
  auto words = static_cast<std::int64_t>(state_->words());
  if (std::ssize(mask) < words) fail("the tokenizer has more tokens than the model");
  DLTensor tensor{
      .data = mask.data(), .device = {kDLCPU, 0}, .ndim = 1, .dtype = xgrammar::GetBitmaskDLType(), .shape = &words};
  state_->spend([&] { state_->matcher.FillNextTokenBitmask(&tensor); });
  std::ranges::fill(mask.subspan(words), 0);
  if (std::ranges::all_of(mask, std::logical_not{})) fail("the grammar has a dead end: no token can go on from here");
}

Grammars::Grammars(const Codec& codec, CompileSettings settings)
    : patience_(settings.patience), compiler_(std::make_unique<GrammarCompiler>(codec, settings)) {}

Grammars::~Grammars() = default;

Matcher Grammars::start(const Constraint& constraint, std::string_view opening) const {
  try {
    if (constraint.text.size() > kMaxConstraintBytes) fail("it is over {} bytes", kMaxConstraintBytes);
    auto state = std::make_unique<Matcher::State>(compiler_->get(constraint));
    state->spend([&] { state->matcher = xgrammar::GrammarMatcher(state->compiled->grammar); });
    std::vector<std::uint32_t> first(state->words());
    Matcher matcher(std::move(state));
    if (!matcher.accept(opening)) fail("nothing that it allows begins with {:?}", opening);
    matcher.fill(first);
    return matcher;
  } catch (const std::exception& error) {
    fail<engine::InvalidRequest>("the {} cannot be used: {:.400}", name_of(constraint.kind), error.what());
  }
}

}  // namespace headway::chat
