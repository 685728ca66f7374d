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

ops::Rope make_rope(Builder& builder, bool adjacent);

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

using Block = void (*)(Builder&, const Ends&);

/// The whole pass of a pre-norm transformer, each of whose layers is attention and then `second_block`.
Model plain_transformer(Builder& builder, const AttentionKind& kind, Block second_block);

}  // namespace headway::models
