#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace headway::tables {

struct NgramConstants {
  std::vector<std::uint64_t> multipliers;   // one for each token of the longest n-gram, the newest first
  std::vector<std::uint64_t> head_sizes;    // the bigram heads, then as many trigram heads, and so on
  std::vector<std::uint64_t> head_offsets;  // each head's first row
  Token boundary = 0;                       // stands for what precedes the text, and hides what precedes itself
};

/// Finds the PLE rows of a token from that token and the few before it.
class NgramHasher {
 public:
  /// Fails if the constants do not fit together, or a row's number could pass 31 bits.
  explicit NgramHasher(NgramConstants constants);

  /// For a table with one row for each token, in the order of their ids.
  static NgramHasher by_token(int vocabulary);

  [[nodiscard]] size_t rows_per_token() const { return constants_.head_sizes.size(); }

  /// The fewest rows that the table may have.
  [[nodiscard]] size_t rows_needed() const { return rows_needed_; }

  /// Writes the rows_per_token() rows of `tokens[position]`. `tokens` begins where the sequence does.
  void hash(std::span<const Token> tokens, size_t position, std::int32_t* rows) const;

 private:
  NgramConstants constants_;
  size_t rows_needed_ = 0;
};

}  // namespace headway::tables
