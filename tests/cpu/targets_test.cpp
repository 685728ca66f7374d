// What the kernels promise on every instruction set that this machine can run.

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <vector>

#include "cpu/device.h"
#include "cpu/simd/kernels.h"
#include "ops/attention_cases.h"
#include "ops/product_cases.h"
#include "ops/sequence_cases.h"
#include "ops/sum_order.h"
#include "os/memory.h"
#include "quant/plain_lanes.h"
#include "quant/random.h"

namespace headway::op_test {
namespace {

using enum Format;

/// Calls `check` with a device for each set of kernels. A target that has none of its own falls back to the baseline.
void on_each_target(const std::function<void(ops::Device&)>& check) {
  std::vector<std::int64_t> targets;
  for (std::int64_t rest = hwy::SupportedTargets(); rest != 0; rest &= rest - 1) targets.push_back(rest);
  std::set<std::string> seen;
  for (const std::int64_t allowed : targets) {
    hwy::SetSupportedTargetsForTest(allowed);
    const auto device = cpu::open_device(2);
    SCOPED_TRACE(device->name());
    if (seen.insert(device->name()).second) check(*device);
  }
  hwy::SetSupportedTargetsForTest(0);
}

template <class Shape>
void expect_same_bits(const Shape& shape) {
  constexpr int kRows = 60;
  Outputs first;
  on_each_target([&](ops::Device& device) {
    Rig rig(device, kRows);
    const Outputs outputs = rig.play({build(rig, shape)}, Schedule().prefill(37).decode(1).decode_to(kRows, 6));
    if (first.empty()) first = outputs;
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(outputs[i].words == first[i].words) << outputs[i].name;
  });
  EXPECT_FALSE(first.empty());
}

TEST(Targets, AgreeOnProducts) {
  for (const Format format : quant::all_formats()) {
    SCOPED_TRACE(quant::name(format));
    expect_same_bits(ProjectShape{{.width = 512, .norm_group = 128, .gate = Gate::silu}, {{format, 37}}});
  }
  expect_same_bits(ProjectShape{{.width = 256, .values = Values::zeros}, {{q8_0, 5}}});
  expect_same_bits(MixShape{.width = 256, .rank = 32, .down = q4_k, .up = q8_0, .inject = f32});
  expect_same_bits(ProjectShape{{.width = 96, .gate = Gate::gelu}, {{f32, 5}}});
  expect_same_bits(ExpertsShape{.input = {256}, .hidden = 96, .gate = q4_k, .down = q5_1, .shared = q8_0});
}

TEST(Targets, AgreeOnRecurrences) {
  expect_same_bits(DeltaNetShape{.key_heads = 1, .value_heads = 2});
  expect_same_bits(PleShape{.width = 128});
}

TEST(Targets, AgreeOnAttention) {
  expect_same_bits(SelectShape{.keep = 5});
  expect_same_bits(AttentionShape{.heads = 6, .kv_heads = 2, .head_size = 64, .gated = true, .normed = true});
  expect_same_bits(AttentionShape{.heads = 12, .kv_heads = 1, .head_size = 128, .keep = 5, .sharpness = 20});
  expect_same_bits(AttentionShape{.heads = 3, .kv_heads = 1, .head_size = 512, .norm_values = true, .window = 5});
}

/// Input that int8 holds exactly: each group reaches 127 times its scale, a power of two.
struct ExactInput {
  ExactInput(int rows, int cols) {
    Random random;
    for (int group = 0; group < rows * cols / quant::kGroup; ++group) {
      scales.push_back(std::ldexp(1.0F, random.between(-8, 0)));
      for (int i = 0; i < quant::kGroup; ++i) {
        codes.push_back(i == 0 ? -127 : random.between(-127, 127));
        values.push_back(scales.back() * static_cast<float>(codes.back()));
      }
    }
  }

  std::vector<float> scales;
  std::vector<int> codes;
  std::vector<float> values;
};

/// A group's scales and offsets, and its integer sums: for each half if it has two scales, else for the whole.
template <class Block>
struct GroupSums {
  GroupSums(const std::byte* weights, int index, const int* codes)
      : group(quant::unpack<Block, quant::PlainLanes>(reinterpret_cast<const std::uint8_t*>(weights), index)) {
    for (int i = 0; i < quant::kGroup; ++i) {
      const int code = codes[index * quant::kGroup + i];
      products[Block::kHasTwoScales ? i / 16 : 0] += static_cast<std::int8_t>(group.codes[i]) * code;
      totals[Block::kHasTwoScales ? i / 16 : 0] += code;
    }
  }

  [[nodiscard]] float add_products(float sum, float scale) const {
    for (int half = 0; half < (Block::kHasTwoScales ? 2 : 1); ++half) {
      sum = std::fma(group.scale[half] * scale, static_cast<float>(products[half]), sum);
    }
    return sum;
  }

  quant::Group<quant::PlainLanes> group;
  std::array<int, 2> products{};
  std::array<int, 2> totals{};
};

/// One result, added up as a GPU does it.
template <class Block>
float in_units(const std::byte* weights, int groups, const float* scales, const int* codes) {
  const ops::SumOrder order = ops::sum_order<Block>(groups * quant::kGroup);
  std::vector<float> units(order.units);
  for (int index = 0; index < groups; ++index) {
    const GroupSums<Block> sums(weights, index, codes);
    const auto& [group, products, totals] = sums;
    float& sum = units[index * order.units / groups];
    sum = sums.add_products(sum, scales[index]);
    if (!Block::kHasOffset) continue;
    sum = std::fma(group.offset[0], scales[index] * static_cast<float>(totals[0] + totals[1]), sum);
    if (Block::kHasTwoScales)
      sum = std::fma((group.offset[1] - group.offset[0]) * scales[index], static_cast<float>(totals[1]), sum);
  }
  for (int level = 0; level < order.fold_log2; ++level) {
    for (size_t i = 0; i < units.size() / 2; ++i) units[i] = units[2 * i] + units[2 * i + 1];
    units.resize(units.size() / 2);
  }
  return std::accumulate(units.begin(), units.end(), 0.0F);
}

/// Random weights that end where reading becomes an error, as at the end of a mapped file.
class WeightsAtTheEdge {
 public:
  WeightsAtTheEdge(Format format, int cols, int rows) : matrix{nullptr, format, cols, rows} {
    const std::span<std::byte> fence = memory_.bytes().last(os::page_size());
    EXPECT_EQ(mprotect(fence.data(), fence.size(), PROT_NONE), 0);
    const std::span<std::byte> bytes(fence.data() - rows * matrix.row_bytes(), fence.data());
    quant::fill_random(format, bytes, 1, cols);
    matrix.data = bytes.data();
  }

  ops::Matrix matrix;

 private:
  os::HugeMemory memory_{size_t{2} << 20};
};

// Rows for a tile of every size, by a number of columns that fills no register.
constexpr int kInputRows = 15;
constexpr int kColumns = 35;

std::vector<float> product(ops::Device& device, const ops::Matrix& weights, const ExactInput& input,
                           int rows = kInputRows) {
  ops::Step step;
  std::vector<float> out(static_cast<size_t>(rows) * kColumns);
  device.run({{{&step, rows, ops::Phase::prefill},
               ops::Project{{input.values.data(), weights.cols}, {{weights, out.data()}}}}});
  device.synchronize();
  return out;
}

template <class Block>
void expect_stated_order(int groups) {
  const int cols = groups * quant::kGroup;
  const WeightsAtTheEdge weights(Block::kFormat, cols, kColumns);
  const ExactInput input(kInputRows, cols);
  std::vector<float> expected;
  for (size_t row = 0; row < kInputRows; ++row) {
    for (int column = 0; column < kColumns; ++column) {
      expected.push_back(in_units<Block>(weights.matrix.data + column * weights.matrix.row_bytes(), groups,
                                         &input.scales[row * groups], &input.codes[row * cols]));
    }
  }
  on_each_target([&](ops::Device& device) {
    SCOPED_TRACE(testing::Message() << quant::name(Block::kFormat) << " × " << cols);
    EXPECT_TRUE(product(device, weights.matrix, input) == expected);
    EXPECT_TRUE(std::ranges::equal(product(device, weights.matrix, input, 1), std::span(expected).first(kColumns)));
    for (const cpu::simd::Kernels& kernels : cpu::simd::usable_kernels()) {
      std::vector<cpu::simd::InputGroup> rounded(static_cast<size_t>(kInputRows) * groups);
      kernels.quantize(input.values.data(), kInputRows * groups, rounded.data());
      for (const int rows : {1, kInputRows}) {
        std::vector<float> out(static_cast<size_t>(rows) * kColumns);
        kernels.multiply_blocks({weights.matrix, rows, out.data(), kColumns}, rounded.data());
        EXPECT_TRUE(std::ranges::equal(out, std::span(expected).first(out.size()))) << kernels.name << ", " << rows;
      }
    }
  });
}

TEST(Targets, AddBlocksInTheStatedOrderAndReadNothingPastThem) {
  for (const Format format : quant::all_formats()) {
    quant::with_format(format, []<class Block>(Block) {
      if constexpr (!Block::kIsFloat) {
        for (const int groups : {1, 8, 18, 24, 25, 32, 36, 64, 80}) {
          if (groups % Block::kGroups == 0) expect_stated_order<Block>(groups);
        }
      }
    });
  }
}

template <class Block>
void expect_codes_within_their_bits() {
  constexpr int kGroups = 8192;
  const WeightsAtTheEdge weights(Block::kFormat, kGroups * quant::kGroup, 1);
  const auto* row = reinterpret_cast<const std::uint8_t*>(weights.matrix.data);
  std::set<int> codes;
  for (int index = 0; index < kGroups; ++index) {
    const auto group = quant::unpack<Block, quant::PlainLanes>(row, index);
    for (const std::uint8_t code : group.codes) codes.insert(static_cast<std::int8_t>(code));
  }
  const int lowest = Block::kIsSigned ? -(1 << (Block::kCodeBits - 1)) : 0;
  EXPECT_GE(*codes.begin(), lowest) << quant::name(Block::kFormat);
  EXPECT_LT(*codes.rbegin(), lowest + (1 << Block::kCodeBits)) << quant::name(Block::kFormat);
}

TEST(Targets, MayAssumeThatCodesFitTheirBits) {
  for (const Format format : quant::all_formats()) {
    quant::with_format(format, []<class Block>(Block) {
      if constexpr (!Block::kIsFloat) expect_codes_within_their_bits<Block>();
    });
  }
}

TEST(Targets, ReadNothingPastFloats) {
  constexpr int kCols = 96;
  const ExactInput input(kInputRows, kCols);
  for (const Format format : {f32, f16, bf16}) {
    const WeightsAtTheEdge weights(format, kCols, kColumns);
    std::vector<float> last_row(kCols);
    quant::decode(format, weights.matrix.data + (kColumns - 1) * weights.matrix.row_bytes(), last_row);
    const double expected = std::inner_product(last_row.begin(), last_row.end(), input.values.end() - kCols, 0.0);
    on_each_target(
        [&](ops::Device& device) { EXPECT_NEAR(product(device, weights.matrix, input).back(), expected, 1e-3); });
  }
}

}  // namespace
}  // namespace headway::op_test
