#include <fmt/core.h>

#include <array>

#include "cases.h"

namespace headway::op_test {
namespace {

const char* note(bool applies, const char* text) { return applies ? text : ""; }

const char* describe(Values values) {
  return std::array{"", " outliers", " zeros", " exact-in-int8"}[static_cast<size_t>(values)];
}

std::string describe(const InputShape& shape) {
  const std::string norm = shape.norm_group > 0 ? fmt::format(" norm/{}", shape.norm_group) : "";
  return fmt::format("cols {}{}{}{}{}", shape.width, norm, note(shape.norm_shared, " shared"),
                     std::array{"", " silu", " sigmoid"}[static_cast<size_t>(shape.gate)], describe(shape.values));
}

std::string describe(const MatrixShape& shape) { return fmt::format("{}x{}", quant::name(shape.format), shape.rows); }

std::string describe(const RopeShape& shape) {
  return fmt::format("rope {}{}", shape.pairs, note(shape.adjacent, " adjacent"));
}

std::string describe(const std::optional<Format>& format) { return format ? quant::name(*format) : "none"; }

}  // namespace

std::string describe(const EmbedShape& shape) {
  return fmt::format("{} cols {}{}, per_row {}, copies {}", quant::name(shape.format), shape.cols,
                     note(shape.indexed, " indexed"), shape.per_row, shape.copies);
}

std::string describe(const ProjectShape& shape) {
  std::string text = describe(shape.input);
  for (const MatrixShape& matrix : shape.matrices) text += ", " + describe(matrix);
  return text;
}

std::string describe(const ProjectAddShape& shape) {
  return fmt::format("{}, {}, streams {}{}", describe(shape.input), describe(shape.matrix), shape.streams,
                     note(shape.weighted, " weighted"));
}

std::string describe(const MixShape& shape) {
  return fmt::format("{}x{} rank {}, down {} up {} inject {}", shape.streams, shape.width, shape.rank,
                     quant::name(shape.down), quant::name(shape.up), describe(shape.inject));
}

std::string describe(const ExpertsShape& shape) {
  return fmt::format("{} of {}, {}, hidden {}, {}/{}/{} shared {}, streams {}{}{}{}", shape.used, shape.count,
                     describe(shape.input), shape.hidden, quant::name(shape.gate), quant::name(shape.up),
                     quant::name(shape.down), describe(shape.shared), shape.streams,
                     std::array{"", " skewed", " tied"}[static_cast<size_t>(shape.routing)],
                     note(shape.fused, " fused"), note(shape.in_place, " in-place"));
}

std::string describe(const DeltaNetShape& shape) {
  return fmt::format("heads {}/{}, decay {}, deviation {}", shape.value_heads, shape.key_heads, shape.decay,
                     shape.deviation);
}

std::string describe(const PleShape& shape) {
  return fmt::format("{}x{}, dilation {}{}", shape.streams, shape.width, shape.dilation, describe(shape.keys));
}

std::string describe(const SelectShape& shape) {
  return fmt::format("heads {}, keep {}, {}{}{}", shape.heads, shape.keep, describe(shape.rope),
                     describe(shape.queries), note(shape.distinct_keys > 0, " repeated-keys"));
}

std::string describe(const AttentionShape& shape) {
  return fmt::format("heads {}/{}x{}{}{}, {}, keep {}, sharpness {}", shape.heads, shape.kv_heads, shape.head_size,
                     note(shape.gated, " gated"), note(shape.normed, " normed"), describe(shape.rope), shape.keep,
                     shape.sharpness);
}

}  // namespace headway::op_test
