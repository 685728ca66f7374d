#include "cuda/decode/layout.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "cuda/decode/notes.h"
#include "support/fails_with.h"

namespace headway::cuda::decode {
namespace {

using quant::Format;

constexpr size_t kConsumerSharedBytes = size_t{99} << 10;

Layout layout_for(const Card& card, const ops::Matrix& matrix, int rows) {
  const Portion own{cut(matrix, matrix.cols),
                    ceil_div(matrix.rows, blocks_for(card, {&matrix, 1}, {.rows = rows, .width = matrix.cols}))};
  return lay_out(card, {.rows = rows, .width = matrix.cols, .portions = {&own, 1}});
}

TEST(DecodeLayout, GemmasMatricesFitConsumerCardsInEveryFormat) {
  for (const auto& [cols, rows] :
       {std::pair{12'288, 1536}, {10'240, 2560}, {2112, 2816}, {2560, 10'752}, {2816, 262'144}}) {
    for (const Format format : quant::all_formats()) {
      if (cols % quant::block_values(format) != 0) continue;
      for (const int multiprocessors : {20, 28, 128, 170}) {
        for (const int step_rows : {1, ops::kMaxStepRows}) {
          EXPECT_NO_THROW(layout_for({multiprocessors, kConsumerSharedBytes}, {nullptr, format, cols, rows}, step_rows))
              << cols << " of " << quant::name(format) << " on " << multiprocessors;
        }
      }
    }
  }
}

TEST(DecodeLayout, ABlockFitsBesideTheKernelBeforeOrIsAloneOfItsKind) {
  constexpr int kMultiprocessorBytes = 228 << 10;
  constexpr int kFixedBytes = sizeof(Notes) + kReservedBytes;
  const Card hopper{132, size_t{227} << 10, true};
  for (const Format format : quant::all_formats()) {
    for (const int beside : {0, 20'000, 112'000, 135'000, 200'000}) {
      for (const int rows : {1, 3, 4}) {
        const Portion own{cut({nullptr, format, 6144, 2560}, 6144), 20};
        const int bytes =
            lay_out(hopper, {.rows = rows, .width = 6144, .portions = {&own, 1}, .blocks = 132, .wake = {beside}})
                .bytes;
        const bool fits_beside = beside > 0 && beside + bytes + 2 * kFixedBytes <= kMultiprocessorBytes;
        EXPECT_TRUE(fits_beside || 2 * (bytes + kFixedBytes) > kMultiprocessorBytes)
            << rows << " rows of " << quant::name(format) << " beside " << beside;
      }
    }
  }
}

TEST(DecodeLayout, LongRowsOfFloatsAndOfBlocksFitConsumerCardsInOneProduct) {
  constexpr int kCols = 14'336;
  const Card card{28, kConsumerSharedBytes};
  for (const Format format : quant::all_formats()) {
    const ops::Matrix matrices[] = {{nullptr, format, kCols, 2048}, {nullptr, Format::f16, kCols, 32}};
    const int blocks = blocks_for(card, matrices, {.rows = 1, .width = kCols});
    const int float_blocks = float_blocks_for(card, matrices, {.rows = 1, .width = kCols}, blocks);
    const Portion portions[] = {{cut(matrices[0], kCols), ceil_div(2048, blocks - float_blocks)},
                                {cut(matrices[1], kCols), ceil_div(32, float_blocks > 0 ? float_blocks : blocks)}};
    const Needs needs{.rows = 1, .width = kCols, .portions = portions};
    EXPECT_NO_THROW(float_blocks > 0 ? lay_out_apart(card, needs)[0] : lay_out(card, needs)) << quant::name(format);
  }
}

TEST(DecodeLayout, BlocksThatTakeFloatsApartFitWithOneFormOfTheInputAndTheSameTile) {
  std::mt19937 random(1);
  const auto formats = quant::all_formats();
  int apart = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Card card = trial % 2 == 0 ? Card{28, kConsumerSharedBytes} : Card{132, size_t{227} << 10, true};
    const int cols = 256 * (1 + static_cast<int>(random() % 40));
    const int rows = 1 + static_cast<int>(random() % ops::kMaxStepRows);
    const auto some_rows = [&] { return 1 + static_cast<int>(random() % (2U << random() % 15)); };
    const ops::Matrix matrices[] = {{nullptr, formats[random() % formats.size()], cols, some_rows()},
                                    {nullptr, Format::f32, cols, some_rows()}};
    const int blocks = blocks_for(card, matrices, {.rows = rows, .width = cols});
    const int float_blocks = float_blocks_for(card, matrices, {.rows = rows, .width = cols}, blocks);
    if (float_blocks == 0) continue;
    ++apart;
    ASSERT_LT(float_blocks, blocks);
    const Portion portions[] = {{cut(matrices[0], cols), ceil_div(matrices[0].rows, blocks - float_blocks)},
                                {cut(matrices[1], cols), ceil_div(matrices[1].rows, float_blocks)}};
    const auto [rounded, floats] = lay_out_apart(card, {.rows = rows, .width = cols, .portions = portions});
    EXPECT_EQ(rounded.tile, floats.tile) << trial;
    EXPECT_EQ(rounded.floats, 0) << trial;
    EXPECT_EQ(floats.chunks, 0) << trial;
    EXPECT_LE(std::max(rounded.bytes, floats.bytes) + sizeof(Notes), card.shared_bytes) << trial;
  }
  EXPECT_GT(apart, 100);
}

TEST(DecodeLayout, WideExpertsInFloatsFitConsumerCards) {
  constexpr int kUsed = 8;
  const ops::Matrix down{nullptr, Format::bf16, 1536, 4096};
  const std::vector<ops::Matrix> matrices(kUsed, down);
  for (int multiprocessors = 20; multiprocessors <= 170; ++multiprocessors) {
    for (int rows = 1; rows <= ops::kMaxStepRows; ++rows) {
      const Card card{multiprocessors, kConsumerSharedBytes};
      Needs needs{.rows = 1, .width = kUsed * down.cols, .routes = true};
      const Portion own{cut(down, down.cols), ceil_div(down.rows, blocks_for(card, matrices, needs, rows)), kUsed};
      needs.portions = {&own, 1};
      EXPECT_NO_THROW(lay_out(card, needs)) << rows << " rows on " << multiprocessors;
    }
  }
}

TEST(DecodeLayout, SharesAreExactOnAnyGrid) {
  std::mt19937 random(1);
  const auto up_to = [&](unsigned bits) { return 1 + static_cast<int>(random() % (1U << (1 + random() % bits))); };
  for (int trial = 0; trial < 200'000; ++trial) {
    const int rows = up_to(21);
    const int blocks = up_to(17);
    const int block = trial % 2 == 0 ? blocks - 1 : static_cast<int>(random() % blocks);
    const float nearest = 1.0F / static_cast<float>(blocks);
    for (const float inverse : {nearest, std::nextafter(nearest, 0.0F), std::nextafter(nearest, 2.0F)}) {
      const auto [first, count] = share_of(rows, block, blocks, inverse);
      ASSERT_EQ(first, std::int64_t{rows} * block / blocks) << rows << " rows for " << blocks;
      ASSERT_EQ(first + count, std::int64_t{rows} * (block + 1) / blocks) << rows << " rows for " << blocks;
    }
  }
}

TEST(DecodeLayout, ARowThatCannotFitIsRefused) {
  EXPECT_FAILS_WITH(layout_for({28, kConsumerSharedBytes}, {nullptr, Format::bf16, 32'768, 2560}, 1),
                    "rows of 32768 values are too long");
}

}  // namespace
}  // namespace headway::cuda::decode
