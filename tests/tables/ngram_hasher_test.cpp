#include "tables/ngram_hasher.h"

#include <gtest/gtest.h>

#include <numeric>

#include "support/fails_with.h"
#include "support/inventory.h"

namespace headway::tables {
namespace {

using Rows = std::vector<std::int32_t>;

Rows rows_at(const NgramHasher& hasher, const std::vector<Token>& tokens, size_t position) {
  Rows rows(hasher.rows_per_token());
  hasher.hash(tokens, position, rows.data());
  return rows;
}

TEST(NgramHasher, TheBoundaryStandsForWhatCannotBeSeen) {
  // With these multipliers the hash spells the tokens in hex, the oldest first.
  const NgramHasher hasher({{0x1, 0x10, 0x100}, {0x1000, 0x1000}, {0, 0x1000}, 0xe});
  const std::vector<Token> tokens{1, 2, 3, 0xe, 5, 6};
  const std::vector<Rows> expected{{0xe1, 0x1ee1}, {0x12, 0x1e12}, {0x23, 0x1123},
                                   {0x3e, 0x123e}, {0xe5, 0x1ee5}, {0x56, 0x1e56}};
  for (size_t position = 0; position < tokens.size(); ++position) {
    EXPECT_EQ(rows_at(hasher, tokens, position), expected[position]) << position;
  }
  EXPECT_EQ(hasher.rows_needed(), 0x2000);
}

TEST(NgramHasher, GivesTheWorkedRowsOfFlashNext) {
  const auto worked = support::read_inventory("flash-next-ple-rows.tsv");
  if (worked.empty()) GTEST_SKIP() << "the worked rows are not at hand";
  std::vector<std::uint64_t> sizes{3, 23, 33, 47, 59, 63, 69, 77, 81, 93, 107, 147, 153, 159, 161, 171};
  for (std::uint64_t& size : sizes) size += 20'000'000;
  std::vector<std::uint64_t> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), std::uint64_t{0});
  const NgramHasher hasher({{23703573157769, 20109073645365, 8052911324071}, sizes, offsets, 248044});

  std::vector<Token> tokens;
  for (const auto& line : worked) {
    tokens.push_back(std::stoi(line.at(1)));
    Rows expected;
    for (const std::string& row : support::split(line.at(4), ',')) expected.push_back(std::stoi(row));
    EXPECT_EQ(rows_at(hasher, tokens, tokens.size() - 1), expected);
  }
}

TEST(NgramHasher, ByTokenGivesTheTokensOwnRow) {
  const NgramHasher hasher = NgramHasher::by_token(262'144);
  const std::vector<Token> tokens{7, 0, 262'143, 0, 0, 7};
  for (size_t position = 0; position < tokens.size(); ++position) {
    EXPECT_EQ(rows_at(hasher, tokens, position), Rows{tokens[position]});
  }
  EXPECT_EQ(hasher.rows_needed(), 262'144);
}

TEST(NgramHasher, RefusesConstantsThatDoNotFit) {
  EXPECT_FAILS_WITH(NgramHasher({{1}, {5}, {0}}), "1 multipliers");
  EXPECT_FAILS_WITH(NgramHasher({{1, 2, 3}, {5, 5, 5}, {0, 5, 10}}), "do not fit together");
  EXPECT_FAILS_WITH(NgramHasher({{1, 2}, {5, 5}, {0}}), "1 head offsets");
  EXPECT_FAILS_WITH(NgramHasher({{1, 2}, {0}, {0}}), "head 0 has 0 rows");
  EXPECT_FAILS_WITH(NgramHasher({{1, 2}, {5}, {~std::uint64_t{0}}}), "all below 2147483648");
}

}  // namespace
}  // namespace headway::tables
