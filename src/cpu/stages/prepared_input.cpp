#include "cpu/stages/prepared_input.h"

#include <algorithm>
#include <cstring>

#include "cpu/stages/operands.h"

namespace headway::cpu {
namespace {

using simd::kTile;

void put_in_panel(const simd::InputOctet* row, simd::Deal deal, int lane, simd::PanelGroup* panel) {
  for (int group = 0; group < deal.groups; ++group) {
    const simd::InputOctet& from = row[group / simd::kOctet];
    const int place = group % simd::kOctet;
    simd::PanelGroup& to = panel[deal.slot(group)];
#pragma GCC unroll 8
    for (int quad = 0; quad < simd::kQuads; ++quad) {
      std::memcpy(to.quads[quad][lane], &from.groups[place].codes[4 * quad], 4);
    }
    to.scales[lane] = from.scales[place];
    to.sums[lane] = from.sums[place];
    to.half_sums[0][lane] = from.half_sums[0][place];
    to.half_sums[1][lane] = from.half_sums[1][place];
  }
}

}  // namespace

PreparedInput::PreparedInput(const Product& product, Scratch& scratch) : product_(product), deal_(product.input.width) {
  const auto is_float = [](const ops::Projection& projection) { return quant::is_float(projection.weights.format); };
  const size_t rows = product.rows;
  if (std::ranges::any_of(product.projections, is_float)) floats_ = scratch.take<float>(rows * product.input.width);
  if (!std::ranges::all_of(product.projections, is_float)) {
    const size_t loose_rows = rows % kTile <= kMaxLooseRows ? rows % kTile : 0;
    panel_rows_ = static_cast<int>(rows - loose_rows);
    panels_ = scratch.take<simd::PanelGroup>(ceil_div<size_t>(panel_rows_, kTile) * deal_.slots());
    loose_ = scratch.take<simd::InputOctet>(loose_rows * deal_.octets());
  }
}

void PreparedInput::prepare(int first, Scratch& own) const {
  const int width = product_.input.width;
  const int end = std::min(first + kTile, product_.rows);
  auto* room = own.take<float>(width);
  auto* octets = own.take<simd::InputOctet>(deal_.octets());

  // Unused lanes are computed too, and leftovers in them could be subnormal, which is slow.
  if (first < panel_rows_ && end - first < kTile) std::fill_n(panel_of(first), deal_.slots(), simd::PanelGroup{});

  for (int row = first; row < end; ++row) {
    const float* values = read_row(product_.input, product_.picks != nullptr ? product_.picks[row] : row, room);
    if (floats_ != nullptr) std::copy_n(values, width, row_of(floats_, row, width));
    if (row < panel_rows_) {
      simd::kernels().quantize(values, deal_.groups, octets);
      put_in_panel(octets, deal_, row % kTile, panel_of(row));
    } else if (loose_ != nullptr) {
      simd::kernels().quantize(values, deal_.groups, loose_row(row));
    }
  }
}

void PreparedInput::multiply(simd::Patch patch, int first, Scratch& own) const {
  const simd::Kernels& kernels = simd::kernels();
  if (quant::is_float(patch.weights.format)) {
    kernels.multiply_floats(patch, row_of(floats_, first, patch.weights.cols));
    return;
  }

  const int in_panels = std::clamp(panel_rows_ - first, 0, patch.rows);
  auto* scales = own.take<simd::ScaleOctet>(static_cast<size_t>(simd::kUnpackedRows) * deal_.octets());
  if (in_panels > 0) {
    auto* codes = own.take<simd::GroupCodes>(static_cast<size_t>(simd::kUnpackedRows) * deal_.slots());
    kernels.multiply_panels({patch.weights, in_panels, patch.out, patch.out_stride}, panel_of(first), codes, scales);
  }
  if (in_panels < patch.rows) {
    patch.rows -= in_panels;
    patch.out = row_of(patch.out, in_panels, patch.out_stride);
    kernels.multiply_rows(patch, loose_row(first + in_panels), scales);
  }
}

}  // namespace headway::cpu
