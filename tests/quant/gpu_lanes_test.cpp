// The GPU's unpacking, compiled for the host.

#include <gtest/gtest.h>

#include <bit>
#include <vector>

#include "cuda/codebook_span.h"
#include "cuda/codebook_words.h"
#include "cuda/lanes.h"
#include "quant/plain_lanes.h"
#include "quant/random.h"

namespace headway::cuda {
namespace {

using quant::Format;

/// The codebooks with only the entries that a block would copy for `format`.
std::vector<std::uint32_t> copied_for(Format format) {
  static constexpr auto kWords = codebook_words();
  CodebookSpan span;
  span.cover(format);
  std::vector<std::uint32_t> words(kWords.size());
  std::copy_n(kWords.begin() + span.first / 4, span.bytes / 4, words.begin() + span.first / 4);
  return words;
}

template <class Block>
bool unpacks_alike(const std::uint8_t* row, unsigned group, const Lanes& lanes) {
  const auto actual = quant::unpack<Block>(row, group, lanes);
  const auto expected = quant::unpack<Block, quant::PlainLanes>(row, group);
  return std::bit_cast<quant::PlainLanes::Bytes>(actual.codes) == expected.codes &&
         std::ranges::equal(actual.scale, expected.scale) && std::ranges::equal(actual.offset, expected.offset);
}

// Consecutive blocks lie at every alignment that their size allows.
TEST(GpuLanes, UnpackEveryFormatAsThePlainOnesDo) {
  constexpr unsigned kGroups = 8192;
  for (const Format format : quant::all_formats()) {
    if (quant::is_float(format)) continue;
    const size_t size = quant::bytes_for(format, size_t{kGroups} * quant::kGroup);
    std::vector<std::uint8_t> row(size + sizeof(std::uint32_t));  // an unaligned read runs over
    quant::fill_random(format, std::as_writable_bytes(std::span(row).first(size)), 1, 3);
    const std::vector<std::uint32_t> codebooks = copied_for(format);
    for (unsigned group = 0; group < kGroups; ++group) {
      const bool alike = quant::with_format(format, [&]<class Block>(Block) {
        if constexpr (Block::kIsFloat) {
          return false;
        } else {
          return unpacks_alike<Block>(row.data(), group, {codebooks.data()});
        }
      });
      ASSERT_TRUE(alike) << quant::name(format) << ", group " << group;
    }
  }
}

TEST(CodebookSpan, CoversSeveralFormatsInAnyOrderAndIsEmptyForOthers) {
  const auto span_of = [](std::initializer_list<Format> formats) {
    CodebookSpan span;
    for (const Format format : formats) span.cover(format);
    return std::pair(span.first, span.bytes);
  };
  EXPECT_EQ(span_of({Format::q4_k, Format::iq4_xs, Format::f32}).second, 0);
  EXPECT_EQ(span_of({Format::iq2_s, Format::q8_0}), std::pair(11'264, 4096));
  EXPECT_EQ(span_of({Format::iq2_s, Format::iq3_s}), std::pair(11'264, 7168));
  EXPECT_EQ(span_of({Format::iq3_s, Format::iq2_s}), std::pair(11'264, 7168));
  EXPECT_EQ(span_of({Format::iq1_m, Format::iq2_xxs}), std::pair(0, 9216));
}

}  // namespace
}  // namespace headway::cuda
