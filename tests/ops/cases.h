#pragma once

// Ops with random operands, built from their shapes. Weights are scaled so that activations stay near 1.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/ops.h"
#include "rig.h"

namespace headway::op_test {

using quant::Format;

enum class Values : std::uint8_t {
  normal,
  outliers,      // a few are thousands of times the rest
  zeros,         // in whole rows and in whole groups of 32
  exact_in_int8  // rounding changes nothing
};

enum class Gate : std::uint8_t { none, silu, sigmoid };

struct InputShape {
  int width = 0;
  int norm_group = 0;  // 0 for no norm
  bool norm_shared = false;
  Gate gate = Gate::none;
  Values values = Values::normal;
  bool gate_is_settled = false;
};

struct MatrixShape {
  Format format = Format::f32;
  int rows = 0;
};

struct EmbedShape {
  Format format = Format::f32;
  int cols = 0;
  bool indexed = true;
  int per_row = 1;
  int copies = 1;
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
  tied     // logits have a few values, both zeros among them; in the first row all are equal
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

struct RopeShape {
  int pairs = 32;
  bool adjacent = false;
};

/// The caches of this op and the next hold the positions before the rig's origin, and end where its rows end.
struct SelectShape {
  int heads = 4;
  int keep = 0;
  RopeShape rope;
  Values queries = Values::normal;
  int distinct_keys = 0;  // if above 0, the blocks before the origin repeat that many keys
};

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;
  bool normed = false;
  RopeShape rope;
  int keep = 0;         // 0 for no block lists
  float sharpness = 1;  // the deviation of the scores, without norms
  int spare = 0;        // positions of the cache that stay unused
};

ops::Embed build(Rig& rig, const EmbedShape& shape);
ops::Project build(Rig& rig, const ProjectShape& shape);
ops::ProjectAdd build(Rig& rig, const ProjectAddShape& shape);
ops::Mix build(Rig& rig, const MixShape& shape);
ops::Experts build(Rig& rig, const ExpertsShape& shape);
ops::DeltaNet build(Rig& rig, const DeltaNetShape& shape);
ops::InjectPle build(Rig& rig, const PleShape& shape);
ops::SelectBlocks build(Rig& rig, const SelectShape& shape);
ops::Attention build(Rig& rig, const AttentionShape& shape);

/// What a failure calls the case.
std::string describe(const EmbedShape& shape);
std::string describe(const ProjectShape& shape);
std::string describe(const ProjectAddShape& shape);
std::string describe(const MixShape& shape);
std::string describe(const ExpertsShape& shape);
std::string describe(const DeltaNetShape& shape);
std::string describe(const PleShape& shape);
std::string describe(const SelectShape& shape);
std::string describe(const AttentionShape& shape);

}  // namespace headway::op_test
