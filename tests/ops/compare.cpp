#include "compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "reference_math.h"
#include "tolerances.h"

namespace headway::op_test {
namespace {

// A row with fewer values says too little about their usual size, so the whole table's stands in.
constexpr size_t kNarrowRow = 32;

double tolerance_of(quant::Format cache) {
  switch (cache) {
    case quant::Format::bf16: return tolerance::kSixteenBit;
    case quant::Format::q8_0: return tolerance::kEightBitCache;
    case quant::Format::q4_0: return tolerance::kFourBitCache;
    default: return tolerance::kHalfCache;
  }
}

}  // namespace

Verdict compare(const std::string& name, std::span<const float> got, const Table& want, double tolerance) {
  const size_t rows = got.size() / want.width;
  const double least_scale = want.width < kNarrowRow ? rms(want.values) : want.least_scale;
  // The errors of a short row may all be large by chance.
  const double row_factor = 1 + 4 / std::sqrt(want.width);

  Verdict verdict;
  int bad_rows = 0;
  for (size_t row = 0; row < rows; ++row) {
    const auto values = got.subspan(row * want.width, want.width);
    const double scale = std::max(least_scale, rms(want[row]));
    std::vector<double> errors(values.begin(), values.end());
    add_scaled(errors, -1, want[row]);

    const auto is_far = [&](double error) {
      return !(std::abs(error) <= tolerance::kOneValueFactor * tolerance * scale);
    };
    const auto far = std::ranges::count_if(errors, is_far);
    if (far == 0 && rms(errors) <= row_factor * tolerance * scale) continue;
    if (++bad_rows > 1) continue;
    const auto shown = far > 0 ? std::ranges::find_if(errors, is_far)
                               : std::ranges::max_element(errors, {}, [](double error) { return std::abs(error); });
    const auto index = shown - errors.begin();
    verdict = {
        fmt::format("{}[{}][{}] is {:.6g}, not {:.6g}; row error {:.2g} (limit {:.2g}), {}/{} values far off", name,
                    row, index, values[index], want[row][index], rms(errors) / scale, tolerance, far, want.width),
        row};
  }
  if (verdict) verdict->text += fmt::format(", {}/{} rows bad", bad_rows, rows);
  return verdict;
}

Verdict compare(const Output& got, const Table& want, double tolerance) {
  std::vector<float> values(got.words.size());
  std::ranges::transform(got.words, values.begin(), std::bit_cast<float, std::uint32_t>);
  return compare(got.name, values, want, tolerance);
}

Verdict compare_cache(const std::string& name, const CacheCopy& cache, const Table& want, size_t parts,
                      std::span<const int> places) {
  Table added(places.size(), want.width);
  std::vector<float> values(added.values.size());
  for (size_t part = 0; part < parts; ++part) {
    for (size_t row = 0; row < places.size(); ++row) {
      const size_t offset = part * (cache.size / parts) + places[row] * want.width;
      for (size_t i = 0; i < want.width; ++i) values[row * want.width + i] = static_cast<float>(cache[offset + i]);
      std::ranges::copy(want[(part + 1) * (want.rows / parts) - places.size() + row], added[row].begin());
    }
    if (const Verdict verdict = compare(fmt::format("{}[{}]", name, part), values, added, tolerance_of(cache.format))) {
      return Fault{verdict->text};  // the index is not that of one of the case's rows
    }
  }
  return {};
}

Verdict compare_bits(const Outputs& got, const Outputs& want) {
  for (size_t i = 0; i < got.size(); ++i) {
    const auto& [name, width, words] = got[i];
    const auto [ours, theirs] = std::ranges::mismatch(words, want[i].words);
    if (ours == words.end()) continue;
    const size_t index = ours - words.begin();
    return Fault{fmt::format("{}[{}][{}] has the bits {:#x} ({:.9g}), not {:#x} ({:.9g})", name, index / width,
                             index % width, *ours, std::bit_cast<float>(*ours), *theirs, std::bit_cast<float>(*theirs)),
                 index / width};
  }
  return {};
}

}  // namespace headway::op_test
