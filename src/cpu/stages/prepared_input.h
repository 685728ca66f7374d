#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/stages/multiply.h"

namespace headway::cpu {

/// A product's input in the forms that its matrices need: floats, or int8 in panels with a few loose rows after them.
class PreparedInput {
 public:
  /// A panel costs the same however few of its lanes are used: about as much as this many loose rows.
  static constexpr int kMaxLooseRows = 3;

  /// Takes the memory, but leaves the work to `prepare`.
  PreparedInput(const Product& product, Scratch& scratch);

  /// Prepares the up to kTile rows from `first` on, which is a multiple of kTile.
  void prepare(int first, Scratch& own) const;

  /// Multiplies by the prepared rows from `first` on, which is a multiple of kTile.
  void multiply(simd::Patch patch, int first, Scratch& own) const;

 private:
  [[nodiscard]] simd::PanelGroup* panel_of(int row) const { return row_of(panels_, row / simd::kTile, deal_.slots()); }
  [[nodiscard]] simd::InputOctet* loose_row(int row) const { return row_of(loose_, row - panel_rows_, deal_.octets()); }

  Product product_;
  simd::Deal deal_;
  float* floats_ = nullptr;
  int panel_rows_ = 0;
  simd::PanelGroup* panels_ = nullptr;
  simd::InputOctet* loose_ = nullptr;
};

}  // namespace headway::cpu
