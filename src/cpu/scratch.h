#pragma once

#include <cstddef>
#include <vector>

#include "os/memory.h"

namespace headway::cpu {

/// Working memory for one thread: handed out piece by piece, taken back all at once, and grown as needed.
class Scratch {
 public:
  /// Room for `count` values, aligned to a cache line and not cleared.
  template <class T>
  T* take(size_t count) {
    return reinterpret_cast<T*>(take_bytes(count * sizeof(T)));
  }

  /// Takes back every piece.
  void reset();

 private:
  std::byte* take_bytes(size_t bytes);

  std::vector<os::HugeMemory> chunks_;
  size_t used_ = 0;  // of the last chunk
};

}  // namespace headway::cpu
