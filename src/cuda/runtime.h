#pragma once

// Owners for what the CUDA runtime hands out.

#include <cuda_runtime.h>

#include <memory>
#include <type_traits>

#include "cuda/launch.h"
#include "ops/device.h"

namespace headway::cuda {

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};

using OwnedStream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroyer<cudaStreamDestroy>>;
using OwnedEvent = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Destroyer<cudaEventDestroy>>;
using OwnedGraph = std::unique_ptr<std::remove_pointer_t<cudaGraph_t>, Destroyer<cudaGraphDestroy>>;
using OwnedGraphExec = std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, Destroyer<cudaGraphExecDestroy>>;

OwnedStream make_stream(bool is_urgent = false);
OwnedEvent make_event();
ops::Buffer allocate_on_card(size_t bytes);
ops::Buffer allocate_pinned(size_t bytes);
ops::Buffer pin_host_memory(std::span<std::byte> memory);

struct CardMemory {
  size_t free = 0;
  size_t used = 0;
};

CardMemory card_memory();

/// Makes card number `index` the calling thread's, and describes it.
Card select_card(int index);

}  // namespace headway::cuda
