#include "fixture.h"

namespace headway::op_test {
namespace {

using enum Format;

constexpr int kWidth = 256;
constexpr int kStreams = 4;

/// Stages that each read what the one before wrote, as a model's do.
class Layers {
 public:
  explicit Layers(Rig& rig) : rig_(rig) {
    residual_ = add(build(rig, EmbedShape{.format = q8_0, .cols = kWidth, .copies = kStreams})).out;
    ops::InjectPle ple = build(rig, PleShape{.width = kWidth});
    ple.residual.values = residual_;
    add(ple);
    add_deltanet();
    add_experts();
    add_attention(/*is_sparse=*/true);
    add_experts();
    add_attention(/*is_sparse=*/false);  // whose later rows a GPU splits
  }

  Stages stages;

 private:
  template <class Op>
  Op add(const Op& op) {
    stages.emplace_back(op);
    return op;
  }

  /// Mixes the streams and projects the result to each of `widths`.
  std::vector<float*> begin_block(const std::vector<int>& widths) {
    mix_ = build(rig_, MixShape{.width = kWidth, .rank = 32, .down = q4_k, .up = q8_0, .inject = f32});
    mix_.residual = residual_;
    add(mix_);
    ProjectShape shape{{kWidth}};
    for (const int width : widths) shape.matrices.push_back({width < 32 ? f32 : q5_k, width});
    ops::Project project = build(rig_, shape);
    project.input.values = mix_.out;
    std::vector<float*> outs;
    for (const ops::Projection& projection : add(project).projections) outs.push_back(projection.out);
    return outs;
  }

  [[nodiscard]] ops::Residual block_residual() const { return {residual_, kStreams, kWidth, mix_.stream_weights}; }

  /// With a gate there is also a norm by heads.
  void end_block(const float* values, const float* gate = nullptr) {
    const InputShape input =
        gate != nullptr ? InputShape{kWidth, ops::kNormHead, true, Gate::sigmoid} : InputShape{kWidth};
    ops::ProjectAdd project = build(rig_, ProjectAddShape{input, {q6_k, kWidth}});
    project.input.gate = gate;
    project.input.values = values;
    project.residual = block_residual();
    add(project);
  }

  void add_deltanet() {
    ops::DeltaNet op = build(rig_, DeltaNetShape{.key_heads = 1, .value_heads = kWidth / ops::kDeltaHead});
    const auto outs = begin_block({op.channels(), op.value_heads, op.value_heads, kWidth});
    op.qkv = outs[0];
    op.alpha = outs[1];
    op.beta = outs[2];
    end_block(add(op).out, outs[3]);
  }

  void add_attention(bool is_sparse) {
    ops::SelectBlocks select = build(rig_, SelectShape{.heads = 2, .keep = 6});
    ops::Attention op = build(rig_, AttentionShape{.heads = kWidth / 64, .kv_heads = 1, .head_size = 64});
    const auto outs = begin_block({kWidth, 64, 64, select.heads * ops::kIndexerHead, ops::kIndexerHead});
    op.queries = outs[0];
    op.keys = outs[1];
    op.values = outs[2];
    select.queries = outs[3];
    select.keys = outs[4];
    if (is_sparse) {
      op.blocks = add(select).blocks;
      op.keep = select.keep;
    }
    end_block(add(op).out);
  }

  void add_experts() {
    ops::Experts op =
        build(rig_, ExpertsShape{.input = {kWidth}, .hidden = 64, .gate = q4_k, .down = q5_0, .shared = q8_0});
    const auto outs = begin_block({op.count, 64, 64, 1});
    op.input.values = mix_.out;
    op.logits = outs[0];
    op.shared_input.values = outs[1];
    op.shared_input.gate = outs[2];
    op.shared_logit = outs[3];
    op.residual = block_residual();
    add(op);
  }

  Rig& rig_;
  float* residual_ = nullptr;
  ops::Mix mix_;
};

using Program = OpTest;
HEADWAY_ON_EACH_PATH(Program);

// A stage that reads its input too early finds poison, and so differs from the run that waits after every stage.
TEST_P(Program, StagesThatOverlapGiveTheSameBits) {
  expect_same_bits("three layers", [](Rig& rig) { return Layers(rig).stages; });
}

}  // namespace
}  // namespace headway::op_test
