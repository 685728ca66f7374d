#include "cuda/runtime.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "base/error.h"

namespace headway::cuda {
namespace {

constexpr size_t kSpareBytes = 256;

}  // namespace

void require(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that a later, unrelated call does not report it again
  fail("CUDA failed while {}: {}", what, cudaGetErrorString(status));
}

Launcher Launcher::fork() const {
  if (stream == nullptr) return *this;
  require(cudaEventRecord(trail_->side.forked, stream), "forking a stream");
  require(cudaStreamWaitEvent(trail_->side.stream, trail_->side.forked), "forking a stream");
  trail_->side.is_busy = true;
  Launcher beside(card, trail_->side.stream, nullptr, 0);
  beside.card.dependent_launch = false;
  return beside;
}

void Launcher::join() const {
  if (stream == nullptr || !std::exchange(trail_->side.is_busy, false)) return;
  require(cudaEventRecord(trail_->side.joined, trail_->side.stream), "joining a stream");
  require(cudaStreamWaitEvent(stream, trail_->side.joined), "joining a stream");
}

void prepare_kernel(const Card& card, const void* kernel) {
  if (card.is_imagined) return;
  static std::mutex mutex;
  static std::unordered_set<const void*> prepared;
  const std::lock_guard lock(mutex);
  if (prepared.contains(kernel)) return;

  cudaFuncAttributes attributes{};
  require(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel (was Headway built for this card?)");
  require(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(card.shared_bytes - attributes.sharedSizeBytes)),
          "giving a kernel shared memory");
  // Kernels can share a multiprocessor only if they divide its memory between cache and shared memory alike.
  require(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared),
          "giving a kernel shared memory");
  prepared.insert(kernel);
}

OwnedStream make_stream(bool is_urgent) {
  int least = 0;
  int greatest = 0;
  require(cudaDeviceGetStreamPriorityRange(&least, &greatest), "creating a stream");
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, is_urgent ? greatest : least),
          "creating a stream");
  return OwnedStream(stream);
}

OwnedEvent make_event() {
  cudaEvent_t event = nullptr;
  require(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  return OwnedEvent(event);
}

ops::Buffer allocate_on_card(size_t bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes + kSpareBytes), fmt::format("allocating {} MiB on the card", bytes >> 20).c_str());
  ops::Buffer buffer(static_cast<std::byte*>(memory), cudaFree);
  require(cudaMemsetAsync(memory, 0, bytes + kSpareBytes, cudaStreamPerThread), "clearing memory");
  require(cudaStreamSynchronize(cudaStreamPerThread), "clearing memory");
  return buffer;
}

ops::Buffer allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  require(cudaHostAlloc(&memory, bytes + kSpareBytes, cudaHostAllocMapped), "pinning memory");
  std::memset(memory, 0, bytes + kSpareBytes);
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

ops::Buffer pin_host_memory(std::span<std::byte> memory) {
  require(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterMapped),
          fmt::format("pinning {} MiB of RAM", memory.size() >> 20).c_str());
  void* address = nullptr;
  const cudaError_t status = cudaHostGetDevicePointer(&address, memory.data(), 0);
  if (status != cudaSuccess) cudaHostUnregister(memory.data());
  require(status, "mapping pinned memory");
  return {static_cast<std::byte*>(address),
          [host = memory.data()](std::byte* /*address*/) { cudaHostUnregister(host); }};
}

CardMemory card_memory() {
  size_t free = 0;
  size_t total = 0;
  require(cudaMemGetInfo(&free, &total), "asking for free memory");
  return {free, total - free};
}

Card select_card(int index) {
  require(cudaSetDevice(index), "opening the card");
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    require(cudaDeviceGetAttribute(&value, which, index), "asking about the card");
    return value;
  };
  // What counts is the code that was built, which may be older than the card. Such code is held to what all of its
  // cards have, so that a test on any of them speaks for the rest.
  const Build build = loaded_build();
  const bool is_hopper_or_later = build.architecture >= 90;
  const auto shared_bytes = static_cast<size_t>(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  return {.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = is_hopper_or_later ? shared_bytes : std::min(shared_bytes, kConsumerSharedBytes),
          .dependent_launch = is_hopper_or_later,
          .has_warp_groups = build.has_warp_groups};
}

}  // namespace headway::cuda
