#pragma once

#include <functional>
#include <memory>

#include "base/token_mask.h"

namespace headway::engine {

/// Says which tokens a request may generate next. The engine calls `fill` and `accept` in turn, on one thread at a
/// time, and may do so once more after the request has ended. What either throws fails that request alone.
class Guide {
 public:
  virtual ~Guide() = default;
  /// Writes the whole mask, with at least one token in it.
  virtual void fill(TokenMask mask) = 0;
  virtual void accept(Token token) = 0;
};

using MakeGuide = std::function<std::unique_ptr<Guide>()>;

}  // namespace headway::engine
