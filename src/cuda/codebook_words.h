#pragma once

#include "quant/codebook_entries.h"

namespace headway::cuda {

/// The codebooks as a GPU reads them, a word for each entry. One of four values is those bytes. One of eight values is
/// the selector with which a byte permutation picks them from the levels.
constexpr std::array<std::uint32_t, quant::kCodebookEntries> codebook_words() {
  return quant::tabulate_entries<std::uint32_t>([]<class Book>(Book, std::uint32_t digits) {
    return Book::kWidth == 8 ? digits : static_cast<std::uint32_t>(quant::levels_of<Book>(digits));
  });
}

}  // namespace headway::cuda
