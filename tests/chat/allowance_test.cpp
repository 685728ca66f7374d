#include "chat/guide/allowance.h"

#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <vector>

#include "chat/guide/grammar.h"
#include "gguf/metadata.h"
#include "support/fails_with.h"
#include "synth/vocabulary.h"

namespace headway::chat {
namespace {

constexpr auto kNever = Allowance::Clock::time_point::max();
constexpr std::int64_t kMebibyte = 1 << 20;

/// Never touches its memory, which so takes no RAM.
struct Holder {
  void hold(std::int64_t bytes) {
    allowance.spend(kNever, [&] {
      memory = std::vector<char>();
      memory.reserve(bytes);
    });
  }

  Allowance allowance{"too slow"};
  std::vector<char> memory;
};

TEST(Allowance, LargeNeedsShareOneLimitAndSmallOnesAreAlwaysMet) {
  auto first = std::make_unique<Holder>();
  first->hold(Allowance::kSharedBytes - kMebibyte);
  EXPECT_FAILS_WITH(Holder().hold(Allowance::kAssuredBytes + kMebibyte), "more memory than is left");
  EXPECT_NO_THROW(Holder().hold(Allowance::kAssuredBytes - kMebibyte));
  first.reset();
  EXPECT_NO_THROW(Holder().hold(Allowance::kSharedBytes - kMebibyte));
  EXPECT_FAILS_WITH(Holder().hold(Allowance::kSharedBytes + kMebibyte), "more memory than is left");
}

TEST(Allowance, WhatIsFreedNoLongerCounts) {
  Holder holder;
  for (int round = 0; round < 4; ++round) holder.hold(Allowance::kSharedBytes / 2);
  EXPECT_NEAR(holder.allowance.bytes(), Allowance::kSharedBytes / 2.0, kMebibyte);
}

TEST(Allowance, AnInterruptionThatIsSwallowedStillFailsAndSoDoesAllAfterIt) {
  Allowance allowance("too slow");
  std::string text;
  const auto swallow = [&] {
    try {
      text.resize(100);
    } catch (const std::exception&) {
      text = "partial";
    }
  };
  EXPECT_FAILS_WITH(allowance.spend(Allowance::Clock::time_point::min(), swallow), "too slow");
  EXPECT_EQ(text, "partial");
  EXPECT_FAILS_WITH(allowance.spend(kNever, [] {}), "too slow");
}

TEST(Allowance, SlowCompilationsStopOnAllTheirThreadsAndKeepNoOtherOut) {
  gguf::Metadata metadata;
  synth::Vocabulary(50'000).describe(metadata);
  const Codec codec(metadata);
  const Grammars grammars(codec, {.patience = std::chrono::seconds(1), .threads = 2});
  const auto start = [&](std::string grammar) {
    return grammars.start({Constraint::Kind::grammar, std::move(grammar)});
  };

  std::vector<std::future<Matcher>> slow;
  for (std::string grammar : {"a ::= \"\"", "b ::= \"\"", "c ::= \"\""}) {
    grammar += "\nroot ::= ";
    for (int part = 0; part < 20'000; ++part) grammar += "[^!]";  // each takes a pass over the vocabulary
    slow.push_back(std::async(std::launch::async, start, grammar));
  }
  for (auto& each : slow) EXPECT_FAILS_WITH(each.get(), "takes over 1 s to compile");
  EXPECT_TRUE(start(R"(root ::= "ab")").accept("a"));
}

}  // namespace
}  // namespace headway::chat
