#include "engine/ple_rows.h"

#include <gtest/gtest.h>

#include <numeric>

namespace headway::engine {
namespace {

TEST(PleReader, PutsEachRowInItsPlaceHoweverManyThreadsRead) {
  constexpr int kVocabulary = 50'000;
  std::vector<Token> numbers(kVocabulary);  // each row holds its own
  std::iota(numbers.begin(), numbers.end(), 0);
  const tables::Table table(std::as_bytes(std::span(numbers)), sizeof(Token));
  const auto hasher = tables::NgramHasher::by_token(kVocabulary);

  for (const size_t count : {1, 2047, 2048, 3073, 20'011}) {
    Stretch stretch{.needed = count};
    for (size_t i = 0; i < count; ++i) stretch.tokens.push_back(static_cast<Token>(i * 7919 % kVocabulary));
    std::vector<Token> read(count, -1);
    const auto before = table.rows_read();
    PleReader{hasher, table}.read({&stretch, 1}, reinterpret_cast<std::byte*>(read.data()));
    EXPECT_EQ(read, stretch.tokens) << count;
    EXPECT_EQ(table.rows_read() - before, count);
  }
}

}  // namespace
}  // namespace headway::engine
