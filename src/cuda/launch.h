#pragma once

// How each op reaches the GPU. Every `launch` only queues kernels: it allocates nothing and never waits, so it can be
// captured in a graph.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "base/portable.h"
#include "ops/ops.h"

namespace headway::cuda {

/// Throws an Error that names `what` unless `status` is success.
void require(cudaError_t status, const char* what);

struct Card {
  int multiprocessors = 0;
  size_t shared_bytes = 0;        // the most for one block
  bool dependent_launch = false;  // whether a kernel may start before the one ahead of it ends
  bool has_warp_groups = false;   // whether the kernels were built with warp_group.cuh
  bool is_imagined = false;       // for planning without a card
};

/// What RTX 30, 40 and 50 cards give a block.
inline constexpr size_t kConsumerSharedBytes = size_t{99} << 10;

/// What the kernels for the current card were written for.
struct Build {
  int architecture;  // the compute capability, such as 90
  bool has_warp_groups;
};
Build loaded_build();

/// Loads a kernel and lets it use all of shared memory.
void prepare_kernel(const Card& card, const void* kernel);

/// A second stream, for work that runs beside several ops.
struct SideStream {
  cudaStream_t stream = nullptr;
  cudaEvent_t forked = nullptr;
  cudaEvent_t joined = nullptr;
  bool is_busy = false;
};

struct RoundedGroup;

/// What a kernel leaves for the next.
struct Wake {
  int resident_bytes = 0;  // of its layout, if it is a decode product with one block on each multiprocessor
  const RoundedGroup* rounded = nullptr;  // the next op's input
  bool is_brief = false;                  // whether it is so small that the next kernel starts beside the one before it
  bool streams_experts = false;           // of several rows
};

/// What one op's launch leaves for the next.
struct Trail {
  SideStream side;
  Wake wake;
};

/// What one op is launched with. To learn how much scratch a program needs, it is launched without a stream: `scratch`
/// then only counts, and `queue` (kernel.cuh) loads the kernel without running it.
class Launcher {
 public:
  Launcher(const Card& card, cudaStream_t stream, std::byte* scratch, size_t scratch_bytes = SIZE_MAX,
           Trail* trail = nullptr)
      : card(card), stream(stream), scratch_(scratch), capacity_(scratch_bytes), trail_(trail) {}

  /// A launcher without scratch, whose kernels start when all that is queued so far has ended, and run beside the rest.
  [[nodiscard]] Launcher fork() const;
  /// Makes later kernels wait for those.
  void join() const;

  /// Working memory that lasts until the op ends, aligned to 256 bytes. It holds whatever the last op left there, and
  /// that op may still be using it until the dependency wait returns. An op takes no more for fewer rows.
  template <class T>
  T* scratch(size_t count) {
    const size_t at = used_;
    used_ += round_up<size_t>(count * sizeof(T), 256);
    if (used_ > capacity_) require(cudaErrorInvalidValue, "running a program whose memory was not reserved");
    return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(scratch_) + at);
  }
  [[nodiscard]] size_t scratch_used() const { return used_; }

  /// That of the last kernel, which has none unless it is set after the kernel is queued.
  [[nodiscard]] Wake wake() const { return trail_ != nullptr ? trail_->wake : Wake{}; }
  void set_wake(const Wake& wake) const {
    if (trail_ != nullptr) trail_->wake = wake;
  }

  /// The next op, if it is of that kind and in decode.
  template <class Op>
  [[nodiscard]] const Op* next() const {
    return !later.empty() && later[0].batch.phase == ops::Phase::decode ? std::get_if<Op>(&later[0].op) : nullptr;
  }

  /// The next op's input, if that is just these values and is needed only as int8. The op's bits are the same whichever
  /// kernel rounds it.
  [[nodiscard]] const ops::Input* rounded_input(int rows, const float* values, int width) const {
    const auto* op = next<ops::ProjectAdd>();
    if (op == nullptr || later[0].batch.rows != rows || quant::is_float(op->weights.format)) return nullptr;
    return op->input.values == values && op->input.width == width ? &op->input : nullptr;
  }

  /// Whether the next kernel is a decode product that reads only weights before its wait.
  [[nodiscard]] bool is_before_product() const {
    return next<ops::Project>() != nullptr || next<ops::ProjectAdd>() != nullptr || next<ops::Mix>() != nullptr;
  }

  Card card;
  cudaStream_t stream;
  std::span<const ops::Stage> later;  // the rest of the program

 private:
  std::byte* scratch_;
  size_t capacity_;
  Trail* trail_;
  size_t used_ = 0;
};

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Begin& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Signal& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Fetch& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Embed& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::AddNormed& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::SoftCap& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::LoadExperts& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::StreamExperts& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::DeltaNet& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::SelectBlocks& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Attention& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::InjectPle& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Join& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Rescore& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Sample& op);

// Products have two families of kernels: decode streams weights past a few rows, prefill tiles them on tensor cores.
namespace decode {
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Project& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::ProjectAdd& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Mix& op);
void launch(Launcher& launcher, const ops::Batch& batch, const ops::Experts& op);
}  // namespace decode

namespace prefill {
void launch(Launcher& launcher, int rows, const ops::Project& op);
void launch(Launcher& launcher, int rows, const ops::ProjectAdd& op);
void launch(Launcher& launcher, int rows, const ops::Mix& op);
void launch(Launcher& launcher, int rows, const ops::Experts& op);
}  // namespace prefill

}  // namespace headway::cuda
