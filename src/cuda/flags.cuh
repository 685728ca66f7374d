#pragma once

// Words of shared memory, by which the device and the host signal to each other.

#include <cuda/atomic>
#include <cuda/ptx>

#include "cuda/kernel.cuh"

namespace headway::cuda {

__device__ __forceinline__ std::uint64_t nanoseconds() { return ::cuda::ptx::get_sreg_globaltimer(); }

template <class Word>
__device__ __forceinline__ Word acquire(const Word& word) {
  return ::cuda::atomic_ref<Word, ::cuda::thread_scope_system>(const_cast<Word&>(word))
      .load(::cuda::memory_order_acquire);
}

__device__ __forceinline__ void raise(ops::Flag& flag, std::uint32_t value) {
  ::cuda::atomic_ref<std::uint32_t, ::cuda::thread_scope_system>(flag.value).store(value, ::cuda::memory_order_release);
}

/// Whether the flag was raised to `serial` in time, and not aborted.
__device__ __forceinline__ bool await(const ops::Flag& flag, std::uint32_t serial, std::chrono::nanoseconds patience) {
  const std::uint64_t deadline = nanoseconds() + patience.count();
  std::uint32_t seen = 0;
  do {
    seen = acquire(flag.value);
  } while ((seen & ~ops::kAborted) != serial && nanoseconds() <= deadline);
  return seen == serial;
}

/// The same for a thread of each of many blocks. Their reads of the flag would cross the bus in turns, at over a
/// microsecond each. So only the first to come watches it, and tells the others through `relay`.
__device__ __forceinline__ bool await_together(const ops::Flag& flag, std::uint32_t serial,
                                               std::chrono::nanoseconds patience, ops::Relay& relay) {
  using enum ops::Relay;
  const ::cuda::atomic_ref<ops::Relay, ::cuda::thread_scope_device> state(relay);
  ops::Relay seen = idle;
  if (state.compare_exchange_strong(seen, watching, ::cuda::memory_order_acquire)) {
    seen = await(flag, serial, patience) ? raised : failed;
    state.store(seen, ::cuda::memory_order_release);
  }
  while (seen == watching) seen = state.load(::cuda::memory_order_acquire);
  return seen == raised;
}

}  // namespace headway::cuda
