#include "cuda/runtime.h"

#include <cstring>
#include <mutex>
#include <unordered_set>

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

void prepare_kernel(const Card& card, const void* kernel) {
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

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return OwnedStream(stream);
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
  // What counts is the code that was built, which may be older than the card.
  return {.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = static_cast<size_t>(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
          .dependent_launch = compiled_architecture() >= 90};
}

}  // namespace headway::cuda
