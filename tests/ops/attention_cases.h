#pragma once

#include "operands.h"

namespace headway::op_test {

struct RopeShape {
  int pairs = 32;
  bool adjacent = false;
};

/// The caches of this op and the next hold the positions before the rig's origin, and end where its rows end.
struct SelectShape {
  int heads = 4;
  int keep = 0;
  RopeShape rope;
  Values queries = Values::normal;
  int distinct_keys = 0;  // if above 0, the blocks before the origin repeat that many keys
};

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;
  bool normed = false;
  RopeShape rope;
  int keep = 0;         // 0 for no block lists
  float sharpness = 1;  // the deviation of the scores, without norms
  int spare = 0;        // positions of the cache that stay unused
};

ops::SelectBlocks build(Rig& rig, const SelectShape& shape);
ops::Attention build(Rig& rig, const AttentionShape& shape);

/// What a failure calls the case.
std::string describe(const SelectShape& shape);
std::string describe(const AttentionShape& shape);

}  // namespace headway::op_test
