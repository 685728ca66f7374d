#pragma once

#include <xgrammar/xgrammar.h>

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "chat/guide/allowance.h"
#include "chat/guide/grammar.h"

namespace headway::chat {

struct CompiledGrammar {
  Allowance allowance;  // which answers for the grammar's memory as long as that lives
  xgrammar::CompiledGrammar grammar{xgrammar::NullObj{}};
};

/// Compiles on the caller's thread, and keeps the results until they are too many. Threads may share one.
class GrammarCompiler {
 public:
  using Result = std::shared_ptr<const CompiledGrammar>;

  GrammarCompiler(const Codec& codec, CompileSettings settings) : codec_(codec), settings_(settings) {}

  /// Those who ask for the same constraint at once share one compilation.
  Result get(const Constraint& constraint);

 private:
  /// All that is kept. XGrammar's compiler has the masks of single rules, which other grammars can use again.
  struct Shelf {
    xgrammar::GrammarCompiler compiler;
    std::map<Constraint, std::shared_future<Result>> results;
    std::int64_t bytes = 0;
  };

  std::shared_ptr<Shelf> current_shelf();
  void compile(const Constraint& constraint, const std::shared_ptr<Shelf>& shelf, std::promise<Result>& promise);

  const Codec& codec_;
  CompileSettings settings_;
  std::mutex mutex_;
  std::optional<xgrammar::TokenizerInfo> vocabulary_;  // made on first use, since it sorts all tokens
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace headway::chat
