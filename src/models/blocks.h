#pragma once

// The blocks that architectures share. Each reads an input, adds its output to the residual, and ends the block.

#include "models/builder.h"

namespace headway::models {

/// A block's input, and where its output goes.
struct Ends {
  ops::Input input;
  ops::Residual residual;
};

/// The ends of a block in a model with one residual stream, which the block reads through the norm `norm_name`.
Ends pre_norm(Builder& builder, std::string_view norm_name, const ops::Residual& residual);

/// Gathers the matrices that multiply one input into one op.
class Projections {
 public:
  Projections(Builder& builder, const ops::Input& input) : builder_(builder), op_{input} {}

  /// Where the product will be. It is temporary.
  float* operator()(std::string_view name, int rows);
  /// The same for attention's queries.
  float* queries(std::string_view name, int rows);
  void add() { builder_.add(std::move(op_)); }

 private:
  Builder& builder_;
  ops::Project op_;
};

/// In a model with two kinds of attention, the keys of the second have a `suffix`.
int head_size(const Builder& builder, const std::string& suffix = "");

struct RopeKind {
  bool adjacent = false;
  std::string suffix;  // with one, the rotation is never stretched
  bool usually_has_factors = false;
};

ops::Rope make_rope(Builder& builder, const RopeKind& kind = {});

/// Whether `layer` has attention, in a model whose other layers have DeltaNet.
bool is_attention_layer(const Builder& builder, int layer);

struct AttentionKind {
  ops::Rope rope;
  bool gated = false;
  bool head_norms = false;
  bool sparse = false;
};

void attention(Builder& builder, const Ends& ends, const AttentionKind& kind);
void delta_net(Builder& builder, const Ends& ends, ops::Activation output_gate);
void feed_forward(Builder& builder, const Ends& ends);
void routed_experts(Builder& builder, const Ends& ends);
/// Routed experts with a shared one.
void mixture_of_experts(Builder& builder, const Ends& ends);

// Parts of those blocks, for a model that puts them together in another way.

/// The heads of this layer's attention, with a new cache.
ops::Attention cached_attention(Builder& builder, int head_size, int window = 0);
/// The first half of a feed-forward block.
ops::Input gated_hidden(Builder& builder, const ops::Input& input, ops::Activation activation);
int expert_count(const Builder& builder);
/// The experts that the router's `logits` choose among.
ops::Experts routed_by(Builder& builder, const Ends& ends, const float* logits);

using Block = void (*)(Builder&, const Ends&);

/// The whole pass of a pre-norm transformer, each of whose layers is attention and then `second_block`.
Model plain_transformer(Builder& builder, const AttentionKind& kind, Block second_block);

}  // namespace headway::models
