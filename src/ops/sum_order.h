#pragma once

// The order in which a GPU adds up a row of blocks in decode. A CPU always follows it, so the two can share work.
//
// A row is cut into *units*, whose groups are added in turn, starting from 0. A few neighbouring units make a *part*,
// and are added by a butterfly from the nearest neighbour outwards. The parts are then added in turn, from 0.

#include <algorithm>
#include <bit>
#include <numeric>

#include "quant/blocks.h"

namespace headway::ops {

/// The most groups in a unit. A thread holds a unit's codes and factors in its registers.
template <class Block>
inline constexpr int kMostUnitGroups =
    Block::kIsFloat                                                                      ? 1
    : (Block::kHasOffset && Block::kHasTwoScales) || Block::kBytes > 32 * Block::kGroups ? 2
                                                                                         : 4;

inline constexpr int kMaxFoldLog2 = 3;

struct SumOrder {
  int unit_groups;  // as many as divide the row
  int units;
  int fold_log2;  // units in a part
};

template <class Block>
SumOrder sum_order(int cols) {
  const int groups = cols / quant::kGroup;
  const int unit_groups = std::gcd(groups, kMostUnitGroups<Block>);
  const int units = groups / unit_groups;
  return {unit_groups, units, std::min(kMaxFoldLog2, std::countr_zero<unsigned>(units))};
}

/// Calls `function.operator()<Groups>()` with `unit_groups` as a constant.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Block, int Groups = kMostUnitGroups<Block>, class Function>
HEADWAY_PORTABLE auto with_unit_groups(int unit_groups, const Function& function) {
  if constexpr (Groups > 1 && Groups > Block::kGroups) {
    if (unit_groups < Groups) return with_unit_groups<Block, Groups / 2>(unit_groups, function);
  }
  return function.template operator()<Groups>();
}

}  // namespace headway::ops
