#pragma once

#include <string>
#include <vector>

namespace headway::bench {

/// One way to start the server.
struct Setup {
  std::string name;
  std::vector<std::string> flags;
};

/// In the order that they take turns. The others are compared with the first.
inline const std::vector<Setup> kSetups{
    {"baseline", {}},
    {"prefetch", {"--ple-prefetch"}},
    {"overlap", {"--ple-prefetch", "--decode-overlap"}},
};

}  // namespace headway::bench
