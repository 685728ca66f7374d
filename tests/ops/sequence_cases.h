#pragma once

#include "random_operands.h"

namespace headway::op_test {

struct EmbedShape {
  Format format = Format::f32;
  int cols = 0;
  bool indexed = true;
  int per_row = 1;
  int copies = 1;
};

struct DeltaNetShape {
  int key_heads = 0;
  int value_heads = 0;
  float decay = 0.1F;  // the largest magnitude
  float deviation = 1;
};

struct PleShape {
  int streams = 4;
  int width = 0;
  int dilation = 3;
  Values keys = Values::normal;
};

ops::Embed build(Rig& rig, const EmbedShape& shape);
ops::DeltaNet build(Rig& rig, const DeltaNetShape& shape);
ops::InjectPle build(Rig& rig, const PleShape& shape);

/// What a failure calls the case.
std::string describe(const EmbedShape& shape);
std::string describe(const DeltaNetShape& shape);
std::string describe(const PleShape& shape);

}  // namespace headway::op_test
