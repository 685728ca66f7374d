#include "cpu/stages/multiply.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "os/memory.h"
#include "quant/random.h"

namespace headway::cpu {
namespace {

constexpr int kWidth = 512;
constexpr int kColumns = 112;
constexpr int kRows = 3;
constexpr float kUnwritten = -1;

std::vector<float> product(const ops::Matrix& weights, int skipped) {
  std::vector<float> input(size_t{kRows} * kWidth);
  std::iota(input.begin(), input.end(), 0.0F);
  std::vector<float> out(size_t{kRows} * kColumns, kUnwritten);
  const ops::Projection projection{weights, out.data()};
  const Product only{{input.data(), kWidth}, kRows, nullptr, {&projection, 1}, skipped};
  Pool pool(2);
  Scratch scratch;
  Flags flags;
  multiply({&only, 1}, {{}, pool, scratch, flags});
  return out;
}

// Another thread may be writing them, as when it fills the slot of a missed expert.
TEST(Multiply, DoesNotTouchSkippedRows) {
  constexpr size_t kHalf = size_t{1} << 20;
  for (const quant::Format format : quant::all_formats()) {
    for (const int skipped : {16, 48, kColumns}) {
      SCOPED_TRACE(testing::Message() << quant::name(format) << ", skipping " << skipped);
      const os::HugeMemory memory(2 * kHalf);
      ops::Matrix weights{nullptr, format, kWidth, kColumns};
      const std::span bytes = memory.bytes().subspan(kHalf - skipped * weights.row_bytes(), weights.bytes());
      quant::fill_random(format, bytes, 1, skipped);
      weights.data = bytes.data();

      std::vector<float> expected = product(weights, 0);
      for (int row = 0; row < kRows; ++row) std::fill_n(row_of(expected.data(), row, kColumns), skipped, kUnwritten);
      ASSERT_EQ(mprotect(memory.bytes().data(), kHalf, PROT_NONE), 0);
      EXPECT_EQ(product(weights, skipped), expected);
    }
  }
}

}  // namespace
}  // namespace headway::cpu
