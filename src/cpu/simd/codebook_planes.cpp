#include "cpu/simd/codebook_planes.h"

#include "quant/codebook_entries.h"

namespace headway::cpu::simd {
namespace {

constexpr auto plane(int half) {
  return quant::tabulate_entries<std::uint8_t>([=]<class Book>(Book, std::uint32_t digits) {
    constexpr int kValues = Book::kWidth / 2;
    std::uint8_t names = 0;
    for (int i = 0; i < kValues; ++i) names |= (digits >> 4 * (half * kValues + i) & 15) << i * (8 / kValues);
    return names;
  });
}

}  // namespace

alignas(64) constexpr std::array<std::array<std::uint8_t, quant::kCodebookEntries>, 2> kEntryPlanes{plane(0), plane(1)};

}  // namespace headway::cpu::simd
