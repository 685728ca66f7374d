// Llama and its relatives, such as SmolLM2: a plain pre-norm transformer.

#include "models/architectures.h"
#include "models/blocks.h"

namespace headway::models {

Model llama(Builder& builder) {
  // Conversion reorders the rows of Q and K so that rotated pairs are neighbours.
  const AttentionKind kind{.rope = make_rope(builder, /*adjacent=*/true)};
  const ops::Residual residual = builder.embed_tokens(1);
  for (int layer = 0; layer < builder.layers; ++layer) {
    builder.begin_layer(layer);
    attention(builder, pre_norm(builder, "attn_norm", residual), kind);
    feed_forward(builder, pre_norm(builder, "ffn_norm", residual));
  }
  builder.begin_head();
  return builder.finish(pre_norm(builder, "output_norm", residual).input);
}

}  // namespace headway::models
