// Llama and its relatives, such as SmolLM2: a plain pre-norm transformer.

#include "models/architectures.h"
#include "models/blocks.h"

namespace headway::models {

Model llama(Builder& builder) {
  // Conversion reorders the rows of Q and K so that rotated pairs are neighbours.
  const AttentionKind kind{.rope = make_rope(builder, {.adjacent = true})};
  return plain_transformer(builder, kind, feed_forward);
}

}  // namespace headway::models
