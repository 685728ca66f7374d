#pragma once

// Our side of XGrammar, which only grammar.cpp and the grammar compiler include.

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "base/token_mask.h"
#include "chat/codec.h"
#include "chat/request.h"
#include "os/limits.h"

namespace headway::chat {

/// In a row between the parts of JSON, so that a model cannot get lost in it.
inline constexpr int kMostWhiteSpace = 32;

/// A place in a compiled grammar. A copy goes its own way. A call fails if it takes so much time or memory that other
/// requests would suffer, and after that all fail but `return_to`.
class Matcher {
 public:
  struct State;

  explicit Matcher(std::unique_ptr<State> state);
  Matcher(const Matcher& other);
  Matcher(Matcher&& other) noexcept;
  Matcher& operator=(const Matcher&) = delete;
  ~Matcher();

  // These return false, and stay where they are, for what the grammar does not allow here.
  [[nodiscard]] bool accept(Token token);
  [[nodiscard]] bool accept(std::string_view text);

  /// How many tokens and texts it has accepted.
  [[nodiscard]] int steps() const { return steps_; }
  void return_to(int steps);

  /// Whether it has accepted an end token, after which it takes nothing more.
  [[nodiscard]] bool has_ended() const;

  /// Writes the tokens that may come next, which include the end tokens if the text is complete. Fails if there are
  /// none.
  void fill(TokenMask mask);

 private:
  bool try_step(const std::function<bool()>& step);

  std::unique_ptr<State> state_;
  int steps_ = 0;
};

struct CompileSettings {
  std::chrono::seconds patience{30};                       // docs/limits.md states it
  int threads = std::clamp(os::usable_cores() / 2, 1, 8);  // the running requests keep the other cores
};

class GrammarCompiler;

/// Starts matchers for one vocabulary, from constraints that it compiles and keeps. Threads may share one.
class Grammars {
 public:
  /// `codec` must outlive this.
  explicit Grammars(const Codec& codec, CompileSettings settings = {});
  ~Grammars();

  [[nodiscard]] std::chrono::seconds patience() const { return patience_; }

  /// A matcher just after `opening`. Throws InvalidRequest for a constraint that is wrong, that would be enforced
  /// only in part, or that is too large or too slow to compile.
  [[nodiscard]] Matcher start(const Constraint& constraint, std::string_view opening = "") const;

 private:
  std::chrono::seconds patience_;
  std::unique_ptr<GrammarCompiler> compiler_;
};

}  // namespace headway::chat
