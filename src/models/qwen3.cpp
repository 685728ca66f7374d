// Qwen3: a plain pre-norm transformer with a norm on each query and key head, and a dense or routed feed-forward block.

#include "models/architectures.h"
#include "models/blocks.h"

namespace headway::models {
namespace {

AttentionKind normed_heads(Builder& builder) { return {.rope = make_rope(builder), .head_norms = true}; }

}  // namespace

Model qwen3(Builder& builder) { return plain_transformer(builder, normed_heads(builder), feed_forward); }

Model qwen3_moe(Builder& builder) { return plain_transformer(builder, normed_heads(builder), routed_experts); }

}  // namespace headway::models
