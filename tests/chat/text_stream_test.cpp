// The three stages that turn bytes into an answer. None may depend on where the tokens happen to end.

#include <gtest/gtest.h>

#include <random>
#include <utility>

#include "chat/reasoning_splitter.h"
#include "chat/stop_matcher.h"
#include "chat/utf8_assembler.h"

namespace headway::chat {
namespace {

using Pieces = std::vector<std::string>;

/// `text` in pieces of one byte, of two, and so on up to the whole.
std::vector<Pieces> cuttings(const std::string& text) {
  std::vector<Pieces> all;
  for (size_t length = 1; length <= text.size(); ++length) {
    Pieces& pieces = all.emplace_back();
    for (size_t at = 0; at < text.size(); at += length) pieces.push_back(text.substr(at, length));
  }
  return all;
}

void expect_assembled(const std::string& bytes, const std::string& expected) {
  for (const Pieces& pieces : cuttings(bytes)) {
    Utf8Assembler assembler;
    std::string text;
    for (const std::string& piece : pieces) text += assembler.push(piece);
    EXPECT_EQ(text + assembler.finish(), expected);
  }
}

TEST(Utf8Assembler, HoldsOnlyAnIncompleteCharacter) {
  Utf8Assembler assembler;
  EXPECT_EQ(assembler.push("a\xF0\x9F"), "a");
  EXPECT_EQ(assembler.push("\x98"), "");
  EXPECT_EQ(assembler.push("\x80z"), "😀z");
}

TEST(Utf8Assembler, KeepsValidText) { expect_assembled(std::string("aé€😀\0z", 12), std::string("aé€😀\0z", 12)); }

TEST(Utf8Assembler, ReplacesEachInvalidByte) {
  expect_assembled("a\x80z", "a\uFFFDz");
  expect_assembled("\xFFz", "\uFFFDz");
  expect_assembled("\xE2\x82z", "\uFFFD\uFFFDz");          // interrupted
  expect_assembled("a\xE2\x82", "a\uFFFD\uFFFD");          // cut off
  expect_assembled("\xC0\xAF", "\uFFFD\uFFFD");            // overlong
  expect_assembled("\xED\xA0\x80", "\uFFFD\uFFFD\uFFFD");  // a surrogate
  expect_assembled("\xE2\xE2\x82\xAC", "\uFFFD€");
}

using Stopped = std::pair<std::string, std::string>;  // the text, and the stop string that ended it

Stopped stopped(const Pieces& pieces, const Pieces& stops) {
  StopMatcher matcher(stops);
  std::string text;
  for (const std::string& piece : pieces) {
    text += matcher.push(piece);
    if (const auto& match = matcher.match()) return {text, match->stop};
  }
  return {text + matcher.finish(), ""};
}

TEST(StopMatcher, HoldsBackOnlyAPossiblePrefix) {
  StopMatcher matcher({"END"});
  EXPECT_EQ(matcher.push("the E"), "the ");
  EXPECT_EQ(matcher.push("N"), "");
  EXPECT_EQ(matcher.push("E"), "EN");
  EXPECT_EQ(matcher.finish(), "E");
  EXPECT_FALSE(matcher.match());
}

TEST(StopMatcher, MatchesInsideAPiece) {
  StopMatcher matcher({"", "END"});
  EXPECT_EQ(matcher.push("aENDb"), "a");
  EXPECT_EQ(matcher.match().value_or(StopMatcher::Match{}).rest, "b");
}

TEST(StopMatcher, AgreesWithASearchOfTheWholeText) {
  std::mt19937 random(1);
  const auto word = [&](size_t longest) {
    std::string letters(1 + random() % longest, ' ');
    for (char& letter : letters) letter = "abc"[random() % 3];
    return letters;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string text = word(16);
    const Pieces stops{word(4) + word(1), word(5) + word(1), word(6)};
    Stopped expected{text, ""};
    std::pair first{std::string::npos, std::string::npos};  // its end and start
    for (const std::string& stop : stops) {
      const size_t start = text.find(stop);
      if (start == std::string::npos || std::pair(start + stop.size(), start) > first) continue;
      first = {start + stop.size(), start};
      expected = {text.substr(0, start), stop};
    }
    for (const Pieces& pieces : cuttings(text)) ASSERT_EQ(stopped(pieces, stops), expected) << text;
  }
}

void expect_split(Section start, const std::string& text, const std::string& reasoning, const std::string& content) {
  for (const Pieces& pieces : cuttings(text)) {
    ReasoningSplitter splitter(start);
    Delta output;
    for (const std::string& piece : pieces) splitter.push(piece, output);
    splitter.finish(output);
    EXPECT_EQ(std::pair(output.reasoning(), output.content()), std::pair(reasoning, content)) << text;
  }
}

TEST(ReasoningSplitter, SplitsABlockThatThePromptOpened) {
  expect_split(Section::reasoning, "\nfirst,\n\nthen\n</think>\n\n  answer\n", "first,\n\nthen", "  answer\n");
  expect_split(Section::reasoning, "\n</think>\n\nanswer", "", "answer");
}

TEST(ReasoningSplitter, SplitsABlockThatTheModelOpened) {
  expect_split(Section::undecided, "\n<think>\nhm</think>answer", "hm", "answer");
  expect_split(Section::undecided, "<think>", "", "");
}

TEST(ReasoningSplitter, KeepsCutOffReasoningAsReasoning) {
  expect_split(Section::reasoning, "a < b </thin", "a < b </thin", "");
}

TEST(ReasoningSplitter, LeavesOtherTagsInTheContent) {
  expect_split(Section::undecided, " use <think>x</think>", "", " use <think>x</think>");
  expect_split(Section::undecided, " <thin", "", " <thin");
  expect_split(Section::reasoning, "a</think>b</think><think>c", "a", "b</think><think>c");
  expect_split(Section::content, "\n<think>a</think>b", "", "\n<think>a</think>b");
}

}  // namespace
}  // namespace headway::chat
