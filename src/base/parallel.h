#pragma once

#include <cstddef>
#include <functional>

namespace headway {

/// Calls `work(i)` for each i below `count`, on up to `threads` short-lived threads: for files and grammars,
/// not for steps. The first exception stops the handing out of work and is rethrown.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work);

}  // namespace headway
