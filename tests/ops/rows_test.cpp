#include <fmt/core.h>

#include "fixture.h"
#include "tolerances.h"

namespace headway::op_test {
namespace {

struct NormedShape {
  int width = 0;
  int branches = 1;  // two have norms of their own
  bool in_place = true;
  Values values = Values::normal;
};

ops::AddNormed build_normed(Rig& rig, const NormedShape& shape, int slices = 1) {
  const size_t all = static_cast<size_t>(slices) * shape.width;
  const auto norm = [&](bool wanted) { return wanted ? make_norm(rig, shape.width, shape.width) : ops::Norm{}; };
  const auto branch = [&](int number) {
    if (number >= shape.branches) return ops::Branch{};
    return ops::Branch{rig.input(vary_groups(rig, make_values(rig, all, shape.values), shape.width)),
                       norm(shape.branches == 2)};
  };
  float* base = shape.in_place ? rig.updated("out", make_values(rig, all)) : rig.input(make_values(rig, all));
  return {.base = base,
          .base_scale = 0.75F,
          .first = branch(0),
          .second = branch(1),
          .norm = norm(shape.branches > 0),
          .scale = 1.5F,
          .width = shape.width,
          .slices = slices,
          .out = shape.in_place ? base : rig.output("out", all)};
}

struct AddNormed : OpTest {
  static void check(const NormedShape& shape) {
    Rig rig(device(), decoding() ? ops::kMaxStepRows : 40);
    const ops::AddNormed op = build_normed(rig, shape);
    const std::string name = fmt::format("width {}, {} branches{}{}", shape.width, shape.branches,
                                         note(shape.in_place, ", in place"), describe(shape.values));
    expect_close(name, rig, op, single_passes(rig.rows), reference::compute(rig.memory, op, rig.rows),
                 {tolerance::kFloat});
  }
};
HEADWAY_ON_EACH_PATH(AddNormed);

TEST_P(AddNormed, EveryWidthAndNumberOfBranches) {
  for (const int width : {32, 288, 1536, 2816, 5376, ops::kMaxNormedWidth}) {
    for (const int branches : {0, 1, 2}) check({width, branches});
  }
  check({.width = 2560, .in_place = false});
}

TEST_P(AddNormed, ExtremeValues) {
  for (const Values values : {Values::outliers, Values::zeros, Values::huge}) {
    for (const int branches : {1, 2}) check({.width = 2560, .branches = branches, .values = values});
  }
}

TEST_P(AddNormed, EachSliceGoesToItsOwnArray) {
  constexpr int kWidth = 256;
  constexpr int kSlices = 5;
  Rig rig(device(), decoding() ? ops::kMaxStepRows : 40);
  ops::AddNormed op = build_normed(rig, {.width = kWidth, .in_place = false}, kSlices);
  op.slice_stride = static_cast<size_t>(rig.rows) * kWidth;
  op.out = rig.memory.poisoned<float>(kSlices * op.slice_stride);
  const Expected expected = reference::compute(rig.memory, op, rig.rows);
  for (const int rows : {3, rig.rows}) {
    rig.play({op}, decoding() ? Schedule().decode(rows) : Schedule().prefill(rows));
    for (int slice = 0; slice < kSlices; ++slice) {
      const auto got = rig.memory.read(op.out + slice * op.slice_stride, static_cast<size_t>(rows) * kWidth);
      const Verdict verdict = compare("out", got, expected[slice], tolerance::kFloat);
      if (verdict) ADD_FAILURE() << fmt::format("slice {} of a pass of {} rows: {}", slice, rows, verdict->text);
    }
  }
}

TEST_P(AddNormed, SameBits) {
  expect_same_bits("two branches", [](Rig& rig) { return Stages{build_normed(rig, {2816, 2})}; });
}

ops::SoftCap build_cap(Rig& rig, int width, float deviation) {
  return {rig.updated("values", make_values(rig, width, Values::normal, deviation)), width, 30};
}

struct SoftCap : OpTest {};
HEADWAY_IN_PHASE(Decode, SoftCap, decode);

TEST_P(SoftCap, BendsLargeValuesAndKeepsSmallOnes) {
  for (const auto& [width, deviation] : {std::pair{1, 30.0F}, {1001, 2.0F}, {40'003, 30.0F}, {288, 1e6F}}) {
    Rig rig(device(), ops::kMaxStepRows);
    const ops::SoftCap op = build_cap(rig, width, deviation);
    Expected expected = reference::compute(rig.memory, op, rig.rows);
    expected.front().least_scale = 1;
    expect_close(fmt::format("{} values of size {}", width, deviation), rig, op, single_passes(rig.rows), expected,
                 {tolerance::kFloat});
  }
}

TEST_P(SoftCap, SameBits) {
  expect_same_bits("soft cap", [](Rig& rig) { return Stages{build_cap(rig, 1001, 30)}; });
}

}  // namespace
}  // namespace headway::op_test
