#pragma once

#include <algorithm>

#include "quant/blocks.h"

namespace headway::cuda {

/// The stretch of codebook_words.h that some formats need, in bytes. Both numbers are multiples of 16.
struct CodebookSpan {
  int first = 0;
  int bytes = 0;

  void cover(quant::Format format) {
    quant::with_format(format, [&]<class Block>(Block) {
      if constexpr (Block::kHasCodebook) {
        const int end = std::max(first + bytes, Block::Book::kEnd * 4);
        if (bytes == 0 || first > Block::Book::kFirst * 4) first = Block::Book::kFirst * 4;
        bytes = end - first;
      }
    });
  }
};

}  // namespace headway::cuda
