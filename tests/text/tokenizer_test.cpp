#include "text/tokenizer.h"

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "text/bpe.h"
#include "text/unicode.h"

namespace headway::text {
namespace {

using Pieces = std::vector<std::string>;

constexpr Token kEnd = 256;
constexpr Token kThink = 257;
constexpr Token kPadding = 258;

/// Ids below 256 are the bytes.
Vocabulary make_vocabulary(std::string pre_tokenizer, Pieces merges = {}) {
  Vocabulary vocabulary{.merges = std::move(merges), .pre_tokenizer = std::move(pre_tokenizer)};
  const auto add = [&](std::string token, TokenType type) {
    vocabulary.tokens.push_back(std::move(token));
    vocabulary.types.push_back(type);
  };
  char32_t stand_in = 0x100;
  for (char32_t byte = 0; byte < 0x100; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    add(to_utf8(visible ? byte : stand_in++), TokenType::normal);
  }
  add("<|énd|>", TokenType::control);
  add("<think>", TokenType::user_defined);
  add("[PAD258]", TokenType::unused);
  add("xyz", TokenType::normal);
  for (std::string merge : vocabulary.merges) add(merge.erase(merge.find(' '), 1), TokenType::normal);
  return vocabulary;
}

/// As Gemma's. Ids below 256 are the bytes that characters fall back to.
Vocabulary character_vocabulary() {
  Vocabulary vocabulary{.merges = {"a a", "aa aa", "▁ aa", "日 本"}, .alphabet = Alphabet::characters};
  for (int byte = 0; byte < 0x100; ++byte) vocabulary.tokens.push_back(fmt::format("<0x{:02X}>", byte));
  vocabulary.types.resize(0x100, TokenType::byte);
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"a", "▁", "日", "本", "aa", "aaaa", "▁aa", "日本"});
  vocabulary.types.resize(vocabulary.tokens.size(), TokenType::normal);
  return vocabulary;
}

Pieces pieces(const Tokenizer& tokenizer, std::string_view text, ControlTokens control = ControlTokens::parse) {
  Pieces result;
  for (const Token token : tokenizer.encode(text, control)) result.emplace_back(tokenizer.bytes(token));
  return result;
}

std::string round_trip(const Tokenizer& tokenizer, std::string_view text) {
  std::string result;
  for (const Token token : tokenizer.encode(text, ControlTokens::parse)) result += tokenizer.bytes(token);
  return result;
}

std::string repeated(std::string_view unit, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += unit;
  return text;
}

std::string refusal(const Vocabulary& vocabulary) {
  try {
    const Tokenizer tokenizer(vocabulary);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer(make_vocabulary("gpt-2", {"b c", "a b", "a a", "a bc", "Ġ abc"}));
  EXPECT_EQ(pieces(tokenizer, "abcab abc abc"), (Pieces{"abc", "ab", " abc", " abc"}));
  EXPECT_EQ(pieces(tokenizer, "aaa"), (Pieces{"aa", "a"}));
  EXPECT_EQ(pieces(tokenizer, ""), Pieces{});
}

TEST(Tokenizer, SplitsDigitsAsItsFamilyDoes) {
  const Pieces merges{"1 1", "11 11"};
  EXPECT_EQ(pieces(Tokenizer(make_vocabulary("gpt-2", merges)), "1111"), Pieces{"1111"});
  EXPECT_EQ(pieces(Tokenizer(make_vocabulary("llama3", merges)), "1111"), (Pieces{"11", "1", "1"}));
  EXPECT_EQ(pieces(Tokenizer(make_vocabulary("qwen35", merges)), "1111"), Pieces(4, "1"));
  EXPECT_EQ(pieces(Tokenizer(make_vocabulary("smollm", merges)), "1111"), Pieces(4, "1"));
}

TEST(Tokenizer, OnlyLlama3TakesWholeWordsWithoutMerging) {
  EXPECT_EQ(pieces(Tokenizer(make_vocabulary("llama-bpe")), "xyz"), Pieces{"xyz"});
  EXPECT_EQ(pieces(Tokenizer(make_vocabulary("qwen2")), "xyz"), (Pieces{"x", "y", "z"}));
}

TEST(Tokenizer, OnlyQwenComposesCharacters) {
  EXPECT_EQ(round_trip(Tokenizer(make_vocabulary("qwen35")), "cafe\u0301 s\u0307\u0323"), "caf\u00e9 \u1e69");
  EXPECT_EQ(round_trip(Tokenizer(make_vocabulary("smollm")), "cafe\u0301"), "cafe\u0301");
}

TEST(Tokenizer, ControlTokensMatchOnlyWhenAskedFor) {
  const Tokenizer tokenizer(make_vocabulary("qwen35"));
  EXPECT_EQ(tokenizer.encode("<<|énd|><think>", ControlTokens::parse), (std::vector<Token>{'<', kEnd, kThink}));
  EXPECT_EQ(tokenizer.encode("<|énd|><think>", ControlTokens::as_text),
            (std::vector<Token>{'<', '|', 0xc3, 0xa9, 'n', 'd', '|', '>', kThink}));
  EXPECT_EQ(pieces(tokenizer, "[PAD258]").size(), 8);
}

TEST(Tokenizer, MergesNeverMakeAControlToken) {
  Vocabulary vocabulary = make_vocabulary("llama3", {"a b"});
  vocabulary.types.back() = TokenType::control;
  EXPECT_EQ(pieces(Tokenizer(vocabulary), "ab", ControlTokens::as_text), (Pieces{"a", "b"}));
}

TEST(Tokenizer, DescribesTokens) {
  const Tokenizer tokenizer(make_vocabulary("qwen35"));
  EXPECT_EQ(tokenizer.size(), 260);
  EXPECT_EQ(tokenizer.bytes(kEnd), "<|énd|>");
  EXPECT_EQ(tokenizer.bytes(kPadding), "");
  EXPECT_TRUE(tokenizer.is_control(kEnd));
  EXPECT_FALSE(tokenizer.is_control(kThink));
  EXPECT_THROW(tokenizer.bytes(260), Error);
  EXPECT_THROW(tokenizer.is_control(-1), Error);
}

TEST(Tokenizer, KeepsAnyBytes) {
  const Tokenizer tokenizer(make_vocabulary("llama3", {"a a"}));
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text(random() % 24, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    ASSERT_EQ(round_trip(tokenizer, text), text);
  }
  const std::string malformed = "\xed\xa0\x80 \xc0\xaf \xf4\x90\x80\x80 \xe2\x82";
  EXPECT_EQ(round_trip(Tokenizer(make_vocabulary("qwen35")), malformed), malformed);
}

// Anything quadratic would take hours here, and a regex that recursed would fail.
TEST(Tokenizer, TakesAMegabyteOfOneThing) {
  constexpr size_t kSize = 1 << 20;
  const Tokenizer tokenizer(make_vocabulary("qwen35", {"a a", "aa aa", "Ġ Ġ", "ĠĠ ĠĠ"}));
  const auto count = [&](std::string_view unit) {
    return tokenizer.encode(repeated(unit, kSize / unit.size()), ControlTokens::parse).size();
  };
  EXPECT_EQ(count("a"), kSize / 4);
  EXPECT_EQ(count(" "), kSize / 4);
  for (const char* unit : {"\n ", "<", "\xff", "\u0307\u0323"}) EXPECT_EQ(count(unit), kSize);
}

TEST(Tokenizer, RefusesJustTheTextsThatArePastTheLimit) {
  Vocabulary vocabulary = make_vocabulary("qwen35", {"a a", "aa a", "aaa b", "Ġ Ġ", "ĠĠ ĠĠ"});
  vocabulary.types['q'] = TokenType::unused;  // so that this byte is dropped
  const Tokenizer tokenizer(vocabulary);
  const Pieces parts{"a", "aaa", "b", "qqq", " ", "    ", "<think>", "\xff", "e\u0301"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string text = "a";
    for (auto count = random() % 12; count > 0; --count) text += parts[random() % parts.size()];
    const std::vector<Token> tokens = tokenizer.encode(text, ControlTokens::parse);
    ASSERT_EQ(tokenizer.encode(text, ControlTokens::parse, tokens.size()), tokens) << text;
    ASSERT_THROW(tokenizer.encode(text, ControlTokens::parse, tokens.size() - 1), TooManyTokens) << text;
  }
}

TEST(Bpe, BoundsAWordsTokensWithoutMergingIt) {
  const Vocabulary vocabulary = make_vocabulary("qwen35", {"a a", "aa aa", "b b"});
  const TokenTable table(vocabulary);
  const Bpe bpe(table, vocabulary.merges);
  EXPECT_EQ(bpe.fewest_tokens(repeated("a", 400) + repeated("b", 20) + "c"), 100 + 10 + 1);
}

TEST(Characters, MergeWithSpacesAndFallBackToBytes) {
  const Tokenizer tokenizer(character_vocabulary());
  EXPECT_EQ(pieces(tokenizer, "a aa▁aa日本日é\xff"), (Pieces{"a", " aa", " aa", "日本", "日", "\xc3", "\xa9", "\xff"}));
  EXPECT_EQ(tokenizer.encode("ab", ControlTokens::parse), (std::vector<Token>{256, 'b'}));
  EXPECT_EQ(tokenizer.encode("本本本", ControlTokens::parse, 3).size(), 3);
  EXPECT_THROW(tokenizer.encode("本本本", ControlTokens::parse, 2), TooManyTokens);
}

TEST(Characters, TextIsCutWhereNoMergeCanJoinIt) {
  const Vocabulary vocabulary = character_vocabulary();
  const TokenTable table(vocabulary);
  const Bpe bpe(table, vocabulary.merges);
  EXPECT_EQ(bpe.first_word_size(" aaa aa"), 4);
  EXPECT_EQ(bpe.first_word_size("日本a"), 6);
  EXPECT_EQ(bpe.first_word_size("éa"), 2);

  constexpr size_t kCount = 1 << 18;
  const Tokenizer tokenizer(vocabulary);
  for (const char* unit : {"aaaa", " aa", "日本", "\xff"}) {
    EXPECT_EQ(tokenizer.encode(repeated(unit, kCount), ControlTokens::parse).size(), kCount) << unit;
  }
}

TEST(Characters, AByteTokenMustSpellAByte) {
  Vocabulary vocabulary = character_vocabulary();
  vocabulary.tokens[7] = "<0x7G>";
  EXPECT_EQ(refusal(vocabulary), "the byte token '<0x7G>' is not spelled like <0x0A>");
}

TEST(Tokenizer, RefusesABadVocabulary) {
  EXPECT_TRUE(refusal(make_vocabulary("falcon")).starts_with("the pre-tokenizer 'falcon' is not supported"));
  Vocabulary vocabulary = make_vocabulary("qwen2");
  vocabulary.merges = {"ab"};
  EXPECT_EQ(refusal(vocabulary), "the merge 'ab' is not two tokens with a space between them");
  vocabulary.types.pop_back();
  EXPECT_EQ(refusal(vocabulary), "the vocabulary has 260 tokens but 259 token types");
}

}  // namespace
}  // namespace headway::text
