#pragma once

// How kernels are queued, and how each one waits for the one ahead of it.

#include "cuda/launch.h"

namespace headway::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = ~0U;

/// Tells the compiler that all lanes agree, which spares it guarding against the opposite.
__device__ __forceinline__ int alike(int number) { return __shfl_sync(kWholeWarp, number, 0); }

/// Returns once the previous kernel has ended and its writes are visible.
///
/// Every thread of every kernel calls this before it returns, before it reads the previous kernel's output, and before
/// it writes anything that kernel may use. Nothing that a kernel writes may be read through `__ldg` or a
/// `const __restrict__` pointer, for the compiler may move such a read ahead of the wait.
///
/// One kernel is overtaken: both stages of Experts may start while missed experts are copied. They wait for the weights
/// by ops::ExpertArrival, and read early only what is older than that copy.
__device__ __forceinline__ void wait_for_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start. It comes after the wait, so that the next may read what was written before this one
/// without waiting. But if the next reads only weights by then, this one is *transparent*, and calls it as it starts.
__device__ __forceinline__ void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ __forceinline__ void wait_for_inputs() {
  wait_for_previous();
  let_next_start();
}

struct Grid {
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void queue(const Launcher& launcher, void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  prepare_kernel(launcher.card, reinterpret_cast<const void*>(kernel));
  if (grid.shared_bytes > launcher.card.shared_bytes) require(cudaErrorInvalidValue, "giving a kernel shared memory");
  if (launcher.stream == nullptr) return;
  launcher.set_wake({});
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid.blocks,     grid.threads, grid.shared_bytes,
                                  launcher.stream, &overlap,     launcher.card.dependent_launch ? 1U : 0U};
  require(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace headway::cuda
