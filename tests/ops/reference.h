#pragma once

// What each op should give, in double precision and with no rounding but that of f16 caches.
//
// A reference reads what the op's arrays held at first, through `host`, and computes `rows` rows from position `origin`
// on. Recurrent ops start at position 0. Earlier positions of the others are taken from their caches: for Attention,
// as they are at the time of the call.

#include <cstddef>
#include <span>
#include <vector>

#include "memory.h"
#include "ops/ops.h"

namespace headway::op_test {

/// Rows of equal width.
struct Table {
  Table(size_t rows, size_t width) : rows(rows), width(width), values(rows * width) {}
  Table(const float* from, size_t rows, size_t width) : rows(rows), width(width), values(from, from + rows * width) {}

  std::span<double> operator[](size_t row) { return std::span(values).subspan(row * width, width); }
  std::span<const double> operator[](size_t row) const { return std::span(values).subspan(row * width, width); }

  size_t rows;
  size_t width;
  std::vector<double> values;
  double least_scale = 0;  // a row that is smaller only because its terms cancel may err as if it had this size
};

/// One table for each array that an op writes, in the order of the op's fields.
using Expected = std::vector<Table>;

namespace reference {

Expected compute(const Memory& host, const ops::Embed& op, int rows);
Expected compute(const Memory& host, const ops::Project& op, int rows);
Expected compute(const Memory& host, const ops::ProjectAdd& op, int rows);
Expected compute(const Memory& host, const ops::Mix& op, int rows);
Expected compute(const Memory& host, const ops::Experts& op, int rows);
/// One table for each slice.
Expected compute(const Memory& host, const ops::AddNormed& op, int rows);
Expected compute(const Memory& host, const ops::SoftCap& op, int rows);
Expected compute(const Memory& host, const ops::DeltaNet& op, int rows);
Expected compute(const Memory& host, const ops::InjectPle& op, int rows);

struct Attended {
  Table out;     // [rows][heads × head_size]
  Table keys;    // [kv_heads × positions][head_size], in the cache's axes, from the earliest position that a row sees
  Table values;  // the same
};

Attended compute(const Memory& host, const ops::Attention& op, int rows, int origin);

/// A block's score, and how far rounding may move it.
struct Score {
  double least = 0;
  double exact = 0;
  double most = 0;
};

struct Scored {
  std::vector<std::vector<Score>> scores;  // [rows][blocks that the row sees]
  Table block_keys;                        // [full blocks][kIndexerHead]
};

/// `origin` is a multiple of the block size.
Scored compute(const Memory& host, const ops::SelectBlocks& op, int rows, int origin);

/// The tokens of one row of logits that survive the filters of Sample.
class Shortlist {
 public:
  Shortlist(std::span<const float> logits, const ops::Sampling& sampling);

  /// The winner for a new token at `position`. There are several only if rounding could decide between them.
  [[nodiscard]] std::vector<Token> winners(int position) const;
  [[nodiscard]] size_t size() const { return ranked_.size(); }

 private:
  struct Candidate {
    Token token;
    double logit;
  };

  [[nodiscard]] size_t count_kept(double margin) const;

  ops::Sampling sampling_;
  std::vector<Candidate> ranked_;  // those that may be kept
  size_t surely_kept_ = 1;
};

}  // namespace reference
}  // namespace headway::op_test
