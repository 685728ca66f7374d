#include <algorithm>
#include <cmath>

#include "fixture.h"
#include "quant/blocks.h"
#include "tolerances.h"

namespace headway::op_test {
namespace {

using enum Format;

class ProductTest : public OpTest {
 protected:
  static double allowed(Format format, Values values = Values::normal) {
    if (on_gpu() && !decoding()) return tolerance::kSixteenBit;
    return quant::is_float(format) || values == Values::exact_in_int8 ? tolerance::kFloat : tolerance::kInt8;
  }

  static std::vector<double> tolerances(const ProjectShape& shape) {
    std::vector<double> each;
    for (const MatrixShape& matrix : shape.matrices) each.push_back(allowed(matrix.format, shape.input.values));
    return each;
  }

  static std::vector<double> tolerances(const ProjectAddShape& shape) {
    return {allowed(shape.matrix.format, shape.input.values)};
  }

  static std::vector<double> tolerances(const MixShape& shape) {
    return {std::max(allowed(shape.down), allowed(shape.up)), allowed(shape.inject.value_or(f32))};
  }

  static std::vector<double> tolerances(const ExpertsShape& shape) {
    return {tolerance::kExpertsFactor * std::max({allowed(shape.gate), allowed(shape.up), allowed(shape.down),
                                                  allowed(shape.shared.value_or(f32))})};
  }

  template <class Shape>
  static void expect_right(const Shape& shape, int prefill_rows) {
    Rig rig(device(), decoding() ? ops::kMaxStepRows : prefill_rows);
    const auto op = build(rig, shape);
    expect_close(describe(shape), rig, op, single_passes(rig.rows), reference::compute(rig.memory, op, rig.rows),
                 tolerances(shape));
  }
};

/// The least width from `wanted` on that `format` can have.
int fit(int wanted, Format format) { return round_up(wanted, quant::block_values(format)); }

std::vector<InputShape> input_kinds() {
  return {{.width = 768, .norm_group = 768},
          {.width = 768, .norm_group = 128, .norm_shared = true},
          {.width = 768, .norm_group = 128},
          {.width = 768, .gate = Gate::silu},
          {.width = 768, .gate = Gate::sigmoid},
          {.width = 768, .norm_group = 768, .gate = Gate::silu},
          {.width = 768, .norm_group = 128, .norm_shared = true, .gate = Gate::sigmoid},
          {.width = 8960, .norm_group = 8960, .gate = Gate::sigmoid},
          {.width = 768, .values = Values::outliers},
          {.width = 768, .norm_group = 768, .values = Values::outliers},
          {.width = 768, .values = Values::zeros},
          {.width = 768, .norm_group = 128, .values = Values::zeros}};
}

struct Project : ProductTest {
  static void check(const ProjectShape& shape, int prefill_rows = 40) { expect_right(shape, prefill_rows); }
};
HEADWAY_ON_EACH_PATH(Project);

TEST_P(Project, EveryFormat) {
  for (const Format format : quant::all_formats()) {
    check({{.width = fit(576, format), .values = Values::exact_in_int8}, {{format, 131}}}, 300);
  }
}

TEST_P(Project, InputsAreRoundedToNearestEven) {
  if (on_gpu() && !decoding()) GTEST_SKIP() << "these kernels do not round to int8";
  constexpr int kWidth = 256;
  Rig rig(device(), decoding() ? ops::kMaxStepRows : 40);
  std::vector<float> values;
  std::vector<float> rounded;
  for (int i = 0; i < rig.rows * kWidth; ++i) {
    values.push_back(i % quant::kGroup == 5 ? -127 : static_cast<float>(rig.random.between(-500, 500)) / 4);
    rounded.push_back(std::nearbyint(values.back()));
  }
  ops::Project op = build(rig, ProjectShape{{kWidth}, {{q8_0, 48}, {q4_k, 48}}});
  op.input.values = rig.memory.place(rounded);
  const Expected expected = reference::compute(rig.memory, op, rig.rows);
  op.input.values = rig.input(values);
  expect_close("quarters", rig, op, single_passes(rig.rows), expected, {tolerance::kFloat, tolerance::kFloat});
}

TEST_P(Project, OddShapes) {
  for (const Format format : quant::all_formats()) {
    for (const int width : {32, 96, 320, 640}) {
      check({{.width = fit(width, format)}, {{format, 1}, {format, 48}, {format, 4}}});
    }
  }
}

TEST_P(Project, EveryKindOfInput) {
  for (const InputShape& input : input_kinds()) check({input, {{f32, 48}, {q4_k, 48}}});
  check({{.width = 96, .norm_group = 96}, {{f16, 48}, {q8_0, 48}}});
  check({{.width = 576, .norm_group = 576}, {{bf16, 48}, {q5_0, 48}}});
}

TEST_P(Project, MixedFormats) {
  check({{.width = 512}, {{q6_k, 131}, {f32, 1}, {q8_0, 300}, {bf16, 48}, {q5_k, 4}, {iq4_nl, 64}}}, 130);
  check({{.width = 256}, {{q4_0, 33}, {q4_0, 129}, {f16, 7}, {q5_1, 256}, {q4_k, 65}, {q5_0, 2}}}, 130);
  check({{.width = 512}, {{iq3_s, 131}, {iq1_m, 5}, {q8_0, 40}, {iq2_xs, 48}, {q2_0, 33}, {f32, 4}}}, 130);
}

TEST_P(Project, RealShapes) {
  check({{.width = 2560}, {{q5_k, 1024}, {q4_k, 256}, {f32, 48}, {bf16, 128}}});
  check({{.width = 4096, .norm_group = 4096}, {{q4_k, 256}, {q6_k, 128}}});
  check({{.width = 6144, .values = Values::exact_in_int8}, {{iq3_s, 200}, {iq4_xs, 48}, {q3_k, 33}, {q2_k, 17}}}, 20);
  check({{.width = 14336, .values = Values::exact_in_int8}, {{q6_k, 48}, {q8_0, 33}, {q4_0, 32}, {f16, 32}}}, 20);
  check({{.width = 256, .norm_group = 256}, {{q6_k, 50'000}}}, 17);
}

// In decode, each of a GPU's slots is then used several times, by blocks with floats and by those without.
TEST_P(Project, ManyPieces) {
  const ProjectShape shape{{.width = 320}, {{q4_0, 30'001}, {bf16, 20'000}, {q8_0, 777}}};
  check(shape, 17);
  expect_same_bits(shape);
}

TEST_P(Project, GemmasShapes) {
  check({{.width = 256, .gate = Gate::gelu}, {{f32, 48}, {q4_k, 48}}});
  check({{.width = 768, .norm_group = 768, .gate = Gate::gelu}, {{f32, 48}}});
  check({{.width = 2112, .gate = Gate::gelu}, {{q8_0, 48}, {q5_0, 48}}});
  check({{.width = 10'240, .gate = Gate::gelu}, {{q4_k, 48}}}, 20);
  check({{.width = 12'288, .gate = Gate::gelu, .values = Values::huge}, {{bf16, 48}}}, 20);
  check({{.width = 1536, .values = Values::huge}, {{bf16, 256}, {q4_k, 48}}}, 20);
  expect_same_bits(ProjectShape{{.width = 10'240, .gate = Gate::gelu}, {{q6_k, 48}}});
}

// Enough work for the GPU to choose its larger prefill tiles.
TEST_P(Project, LargeTiles) {
  for (const Format format : {q8_0, q4_k, iq3_s, f32}) {
    check({{.width = fit(160, format)}, {{format, 1003}, {f32, 68}}}, 2200);
    check({{.width = fit(416, format)}, {{format, 2100}}}, 500);
  }
}

// A GPU multiplies only as much of a tall tile as has rows.
TEST_P(Project, EveryHeightOfTheLastTile) {
  for (const int rows : {1, 33, 64, 65, 97}) check({{.width = 32}, {{q8_0, 2100}, {bf16, 4}}}, 1024 + rows);
}

TEST_P(Project, VeryWideRows) { check({{.width = 53'248, .norm_group = 53'248}, {{q4_k, 48}}}, 20); }

TEST_P(Project, SameBits) {
  for (const Format format : quant::all_formats()) expect_same_bits(ProjectShape{{.width = 768}, {{format, 67}}});
  expect_same_bits(ProjectShape{{.width = 2560, .norm_group = 2560}, {{q4_k, 300}, {f32, 48}, {q8_0, 4}}});
  expect_same_bits(ProjectShape{{.width = 96}, {{q8_0, 5000}}});
}

struct ProjectAdd : ProductTest {
  static void check(const ProjectAddShape& shape, int prefill_rows = 40) { expect_right(shape, prefill_rows); }
};
HEADWAY_ON_EACH_PATH(ProjectAdd);

TEST_P(ProjectAdd, EveryFormat) {
  for (const Format format : quant::all_formats()) {
    check({{.width = fit(320, format), .values = Values::exact_in_int8}, {format, 131}});
    check({{.width = fit(96, format)}, {format, 256}, 4, true});
  }
}

TEST_P(ProjectAdd, EveryKindOfInput) {
  for (const InputShape& input : input_kinds()) check({input, {q5_k, 48}});
}

TEST_P(ProjectAdd, EveryKindOfResidual) {
  for (const int streams : {1, 2, 4}) {
    for (const bool weighted : {false, true}) check({{.width = 640}, {q8_0, 131}, streams, weighted}, 300);
  }
  check({{.width = 32}, {f32, 1}, 4, true});
  check({{.width = 32}, {q4_0, 4}});
}

TEST_P(ProjectAdd, RealShapes) {
  check({{.width = 6144, .norm_group = 128, .norm_shared = true, .gate = Gate::sigmoid}, {q5_k, 2560}, 4, true}, 17);
  check({{.width = 14336, .gate = Gate::silu}, {q6_k, 256}}, 20);
  check({{.width = 4096}, {q4_k, 512}});
}

TEST_P(ProjectAdd, SameBits) {
  const InputShape gated{.width = 6144, .norm_group = 128, .norm_shared = true, .gate = Gate::sigmoid};
  expect_same_bits(ProjectAddShape{gated, {q4_k, 131}, 4, true});
  expect_same_bits(ProjectAddShape{{.width = 14336, .gate = Gate::silu}, {q6_k, 48}});
  expect_same_bits(ProjectAddShape{{.width = 576}, {bf16, 576}});
}

struct Mix : ProductTest {
  static void check(const MixShape& shape, int prefill_rows = 40) { expect_right(shape, prefill_rows); }
};
HEADWAY_ON_EACH_PATH(Mix);

TEST_P(Mix, EveryFormat) {
  for (const Format format : quant::all_formats()) {
    check({.width = fit(128, format), .rank = fit(96, format), .down = format, .up = format, .inject = format});
  }
}

TEST_P(Mix, OddShapes) {
  check({.width = 128, .rank = 32}, 300);
  check({.width = 384, .rank = 64, .down = q8_0, .up = f16}, 130);
  check({.width = 256, .rank = 320, .down = bf16, .up = q5_1, .inject = q6_k});
  check({.streams = 2, .width = 640, .rank = 96, .inject = f32});
  check({.streams = 1, .width = 256, .rank = 32, .down = q4_k, .up = q8_0, .inject = f32});
}

TEST_P(Mix, RealShapes) {
  check({.width = 2560, .rank = 320, .down = q4_k, .up = q5_0, .inject = f32}, 33);
  check({.width = 2560, .rank = 320, .down = q8_0, .up = q8_0}, 17);
  check({.width = 2560, .rank = 320, .down = bf16, .up = bf16, .inject = bf16}, 17);
}

TEST_P(Mix, SameBits) {
  expect_same_bits(MixShape{.width = 2560, .rank = 64, .down = q4_k, .up = q8_0, .inject = f32});
  expect_same_bits(MixShape{.width = 256, .rank = 320, .down = bf16, .up = f32});
}

struct Experts : ProductTest {
  static void check(const ExpertsShape& shape, int prefill_rows = 40) { expect_right(shape, prefill_rows); }
};
HEADWAY_ON_EACH_PATH(Experts);

TEST_P(Experts, EveryFormat) {
  for (const Format format : quant::all_formats()) {
    check({.input = {fit(96, format)}, .hidden = fit(160, format), .count = 4, .gate = format, .shared = format});
  }
}

TEST_P(Experts, Routing) {
  for (const Routing routing : {Routing::even, Routing::skewed, Routing::tied, Routing::masked}) {
    check({.input = {64}, .hidden = 32, .count = 33, .used = 4, .routing = routing}, 300);
    check({.input = {128}, .hidden = 32, .count = 512, .used = 10, .gate = q8_0, .routing = routing}, 130);
  }
  check({.input = {64}, .hidden = 32, .count = 1, .used = 1});
  check({.input = {64}, .hidden = 32, .count = 15, .used = 15, .shared = f32});
  check({.input = {64}, .hidden = 32, .count = 130, .used = 1});
}

TEST_P(Experts, Layouts) {
  check({.input = {256}, .hidden = 96, .gate = q4_k, .down = q5_1, .fused = true});
  check({.input = {96}, .hidden = 64, .gate = f16, .shared = bf16, .shared_hidden = 320, .streams = 4, .fused = true});
  check({.input = {256}, .hidden = 64, .gate = q5_k, .up = q8_0, .down = bf16, .shared = q6_k, .shared_hidden = 512});
  check({.input = {.width = 512, .norm_group = 512},
         .hidden = 96,
         .used = 4,
         .gate = q4_k,
         .down = q8_0,
         .in_place = true},
        130);
  check({.input = {.width = 576, .norm_group = 576}, .hidden = 64, .shared = f32, .in_place = true});
  check({.input = {.width = 128, .gate = Gate::silu}, .hidden = 64});
  check({.input = {8192}, .hidden = 96, .count = 20, .used = 15, .gate = f16, .down = q4_0}, 17);
  check({.input = {.width = 128, .values = Values::zeros}, .hidden = 64, .gate = q4_0});
}

TEST_P(Experts, RealShapes) {
  check({.input = {2560}, .hidden = 640, .count = 3, .gate = q4_k, .down = q5_0, .shared = q8_0, .streams = 4}, 20);
  check({.input = {2560}, .hidden = 640, .count = 3, .gate = iq2_s, .up = iq3_xxs, .down = q2_0, .shared = iq4_nl}, 20);
  check({.input = {256},
         .hidden = 64,
         .count = 512,
         .used = 10,
         .gate = q4_k,
         .down = iq4_nl,
         .shared = q8_0,
         .streams = 4},
        300);
}

TEST_P(Experts, GemmasOptions) {
  check({.input = {96}, .hidden = 64, .as_gemma = true}, 130);
  check({.input = {64}, .hidden = 32, .count = 33, .used = 15, .shared = f32, .streams = 4, .as_gemma = true});
  check({.input = {.width = 2816, .norm_group = 2816, .values = Values::huge},
         .hidden = 704,
         .count = 3,
         .gate = q4_k,
         .down = q8_0,
         .fused = true,
         .as_gemma = true},
        20);
  expect_same_bits(ExpertsShape{.input = {128}, .hidden = 96, .used = 3, .gate = q8_0, .as_gemma = true});
}

TEST_P(Experts, SameBits) {
  expect_same_bits(ExpertsShape{
      .input = {512}, .hidden = 96, .count = 24, .used = 10, .gate = q4_k, .down = q5_1, .shared = q8_0, .streams = 4});
  expect_same_bits(ExpertsShape{.input = {.width = 128, .norm_group = 128},
                                .hidden = 64,
                                .count = 16,
                                .used = 3,
                                .gate = bf16,
                                .routing = Routing::skewed,
                                .in_place = true});
}

}  // namespace
}  // namespace headway::op_test
