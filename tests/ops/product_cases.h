#pragma once

#include "random_operands.h"

namespace headway::op_test {

struct MatrixShape {
  Format format = Format::f32;
  int rows = 0;
};

struct ProjectShape {
  InputShape input;
  std::vector<MatrixShape> matrices;
};

struct ProjectAddShape {
  InputShape input;
  MatrixShape matrix;
  int streams = 1;
  bool weighted = false;
};

struct MixShape {
  int streams = 4;
  int width = 0;
  int rank = 0;
  Format down = Format::f32;
  Format up = Format::f32;
  std::optional<Format> inject;
};

enum class Routing : std::uint8_t {
  even,
  skewed,  // two experts get every row, and most get none
  tied,    // logits have a few values, both zeros among them; in the first row all are equal
  masked,  // all but the last expert have the least logit there is
};

struct ExpertsShape {
  InputShape input;
  int hidden = 0;
  int count = 8;
  int used = 2;
  Format gate = Format::f32;
  Format up = gate;
  Format down = gate;
  std::optional<Format> shared;
  int shared_hidden = hidden;
  int streams = 1;  // more than one are weighted
  Routing routing = Routing::even;
  bool fused = false;     // each expert's `up` follows its `gate`
  bool in_place = false;  // the input is the residual
  bool as_gemma = false;  // with gelu and scales, in place of a residual that is poisoned
};

ops::Project build(Rig& rig, const ProjectShape& shape);
ops::ProjectAdd build(Rig& rig, const ProjectAddShape& shape);
ops::Mix build(Rig& rig, const MixShape& shape);
ops::Experts build(Rig& rig, const ExpertsShape& shape);

/// What a failure calls the case.
std::string describe(const ProjectShape& shape);
std::string describe(const ProjectAddShape& shape);
std::string describe(const MixShape& shape);
std::string describe(const ExpertsShape& shape);

}  // namespace headway::op_test
