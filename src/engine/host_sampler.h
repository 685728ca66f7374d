#pragma once

#include <span>

#include "ops/sampling.h"

namespace headway::engine {

/// A chain of samplers that the device's cannot stand for.
struct HostChain {};

/// Picks the token that follows `text`, from its raw `logits`. `biases` are of distinct tokens. The result is a pure
/// function of the arguments.
Token sample_on_host(const HostChain& chain, const ops::Sampling& sampling, std::span<const ops::Scored> biases,
                     std::span<const Token> text, std::span<const float> logits);

}  // namespace headway::engine
