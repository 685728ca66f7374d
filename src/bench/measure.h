#pragma once

#include "bench/options.h"
#include "bench/results.h"

namespace headway::bench {

/// Times the server at `options.url`, or else each setup in turn, and logs its progress. docs/bench.md has the method.
Results measure(const Options& options);

}  // namespace headway::bench
