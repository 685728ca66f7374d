#include "quant/codebooks.h"

#include "quant/codebook_entries.h"

namespace headway::quant {

alignas(64) constexpr std::array<std::uint64_t, kCodebookEntries + 1> kEntryBytes =
    tabulate_entries<std::uint64_t, 1>([]<class Book>(Book, std::uint32_t digits) { return levels_of<Book>(digits); });

}  // namespace headway::quant
