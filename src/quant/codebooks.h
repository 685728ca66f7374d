#pragma once

// The tables that the IQ1, IQ2 and IQ3 formats index. An entry stands for eight or four neighbouring values, each of
// which is one of a few levels. The entries of all codebooks are numbered in one series.

#include <array>
#include <cstdint>

namespace headway::quant {

template <int First, int Entries, int Width, std::uint64_t LevelBytes>
struct Codebook {
  static constexpr int kFirst = First;
  static constexpr int kEnd = First + Entries;
  static constexpr int kWidth = Width;                  // values in an entry
  static constexpr std::uint64_t kLevels = LevelBytes;  // a byte each, lowest first
  /// What an index may have beyond its lowest byte.
  static constexpr unsigned kHighMask = (Entries - 1) >> 8;
};

/// The levels are 8 · (v + 1) for the values -1, 0 and 1.
using Iq1Book = Codebook<0, 2048, 8, 0x10'08'00>;
using Iq2XxsBook = Codebook<Iq1Book::kEnd, 256, 8, 0x2b'19'08>;
using Iq2XsBook = Codebook<Iq2XxsBook::kEnd, 512, 8, Iq2XxsBook::kLevels>;
using Iq2SBook = Codebook<Iq2XsBook::kEnd, 1024, 8, Iq2XxsBook::kLevels>;
using Iq3XxsBook = Codebook<Iq2SBook::kEnd, 256, 4, 0x3e'34'2c'24'1c'14'0c'04>;
using Iq3SBook = Codebook<Iq3XxsBook::kEnd, 512, 4, 0x0f'0d'0b'09'07'05'03'01>;

inline constexpr int kCodebookEntries = Iq3SBook::kEnd;

/// Each entry's values, a byte each, lowest first. A spare one at the end lets 16 bytes be read at any entry.
extern const std::array<std::uint64_t, kCodebookEntries + 1> kEntryBytes;

}  // namespace headway::quant
