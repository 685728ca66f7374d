#pragma once

// The parts of `ops::Sample` that the engine's own sampler ends with.

#include <span>

#include "ops/sampling.h"

namespace headway::cpu {

/// Σ exp(logit − best), in which a NaN counts as −∞.
double whole_mass(std::span<const float> logits, float best);

/// The token that `ops::Sample` picks for `position`, from logits that have had their bias and penalties.
Token pick_token(const ops::Sampling& settings, std::span<const float> logits, int position);

}  // namespace headway::cpu
