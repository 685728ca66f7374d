#pragma once

#include <vector>

#include "base/token.h"
#include "bench/options.h"

namespace headway::bench {

/// Prompt number `index` of a workload. Prompts share no stretch, so that each reads its own rows of a PLE table.
/// A stand-in gets a piece of its ladder, with room after it for the output; any other model gets random tokens.
std::vector<Token> make_prompt(const Workload& workload, int index, int vocabulary_size, bool stand_in);

}  // namespace headway::bench
