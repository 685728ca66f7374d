#pragma once

#include <cmath>
#include <cstdint>

#include "random_operands.h"

namespace headway::op_test {

struct RopeShape {
  int pairs = 32;
  bool adjacent = false;
  int still = 0;  // how many of the last pairs have a frequency of almost 0
};

enum class Paging : std::uint8_t {
  own,       // no table
  shuffled,  // a table, whose entries past the last row lead far out of the cache
  ring       // no table, and the fewest pages that hold the window and a pass
};

enum class Added : std::uint8_t { keys_and_values, keys_as_values, nothing };

/// The caches of this op and the next hold what rows see of the positions before the rig's origin, and NaN elsewhere.
struct SelectShape {
  int heads = 4;
  int keep = 0;
  RopeShape rope;
  Values queries = Values::normal;
  int distinct_keys = 0;  // if above 0, the blocks before the origin repeat that many keys
  Paging paging = Paging::own;
};

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;
  bool normed = false;
  RopeShape rope;
  int keep = 0;           // 0 for no block lists
  float sharpness = 1;    // the deviation of the queries, without norms
  bool unscaled = false;  // the scale is 1
  bool norm_values = false;
  Added added = Added::keys_and_values;
  int window = 0;
  Paging paging = Paging::own;
  int longest_pass = 0;  // that a ring has room for; 0 for all of the rig's rows
  int spare = 0;         // positions of the context that stay unused
  ops::CacheFormats formats;

  [[nodiscard]] float score_deviation() const {
    return sharpness * (unscaled ? std::sqrt(static_cast<float>(head_size)) : 1);
  }
};

ops::SelectBlocks build(Rig& rig, const SelectShape& shape);
ops::Attention build(Rig& rig, const AttentionShape& shape);

/// What a failure calls the case.
std::string describe(const SelectShape& shape);
std::string describe(const AttentionShape& shape);

}  // namespace headway::op_test
