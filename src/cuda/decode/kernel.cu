// The kernel of every decode product. A stage says which rows its block owns, and those start to stream into shared
// memory at once, usually while the previous kernel is still running. The block then waits for its input, loads it,
// multiplies, and has the stage make its output from the sums.
#include <bit>

#include "cuda/decode/experts.cuh"
#include "cuda/decode/mix.cuh"
#include "cuda/decode/project.cuh"

namespace headway::cuda::decode {
namespace {

/// Not by std::get_if, whose pointer would turn reads of the parameters into loads from global memory.
template <size_t Index = 0, class Work>
__device__ __forceinline__ void with_stage(const Job& job, Work work) {
  if constexpr (Index < std::variant_size_v<decltype(job.stage)>) {
    if (job.stage.index() != Index) return with_stage<Index + 1>(job, work);
    work(std::get<Index>(job.stage));
  }
}

__device__ __forceinline__ bool starts_late(const Job& job) { return std::holds_alternative<GateUpStage>(job.stage); }

/// For the first warp.
__device__ __forceinline__ void note_runs(const Product& product, Choice choice) {
  Run run;
  with_stage(product.job, [&]<class Stage>(const Stage& stage) {
    const int number = thread_number();
    if constexpr (std::is_same_v<Stage, DownStage>) {
      run = describe(stage, product, number, choice);
    } else if constexpr (!std::is_same_v<Stage, GateUpStage>) {
      run = describe(stage, product, number);
    }
  });
  product.note(run);
}

/// Finds the block's weights.
__device__ __forceinline__ void find_runs(const Product& product) {
  const Job& job = product.job;
  const Routing& routing = job.routing;
  const bool is_ranker = routing.logits != nullptr && product.warp < product.rows();
  const float* const logits = is_ranker ? logits_for(product) : nullptr;
  const int early_rank = starts_late(job) ? await_router(std::get<GateUpStage>(job.stage), product) : -1;

  Choice choice{};
  if (is_ranker) choice = choose(logits, routing.count, routing.used, RoutingMemory::of_block().rows[product.warp]);
  if (starts_late(job)) {
    const auto& stage = std::get<GateUpStage>(job.stage);
    is_ranker ? note_routed(stage, product, early_rank, choice.expert) : ask_for_shared(stage.op, product);
  } else if (product.warp == 0) {
    note_runs(product, choice);
  }
  if (job.copiers_left != nullptr && product.warp == 0) await_copiers(*job.copiers_left);
  if (is_ranker) Slot::allow_copies();
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads, 2) run_job(const __grid_constant__ Job job) {
  if (declared_memory() != memory_start()) __trap();
  if (job.is_transparent) let_next_start();
  Product product(job);
  if (starts_late(job)) load_early(std::get<GateUpStage>(job.stage), product);

  // A rehearsal is of use only if it runs the same instructions, hence the loop. It takes place while the first
  // window of weights is on its way, or before the router ends.
  const int rehearsals = job.rehearsal.cuts != 0 ? 1 : 0;
  int slot = product.warp;
#pragma unroll 1
  for (int left = rehearsals; left >= 0; --left) {
    if (left == (starts_late(job) ? 0 : rehearsals)) find_runs(product);
    if (left == 0 || !starts_late(job))
      slot = Feed(product.layout).fill(slot, left > 0 ? product.layout.window : kMaxSlots);
    if (left == 0) {
      if (job.input.values != nullptr) product.wait_and_load();
      with_stage(job, [&](const auto& stage) { get_ready(stage, product); });
      let_next_start();  // at the latest. Before a ranking, it would slow that
    }
    product.multiply(/*is_rehearsal=*/left > 0);
  }
  with_stage(job, [&](const auto& stage) { finish(stage, product); });
}

/// The code for the plainest formats is short, and a model that has only those keeps it in the cache.
Rehearsal plan_rehearsal(std::span<const Cut> cuts) {
  using enum quant::Format;
  Rehearsal rehearsal;
  for (size_t index = 0; index < cuts.size(); ++index) {
    const quant::Format format = cuts[index].format;
    const bool is_plain =
        quant::is_float(format) || format == q8_0 || format == q4_0 || format == q4_1 || format == q4_k;
    if (!is_plain && &*std::ranges::find(cuts, format, &Cut::format) == &cuts[index]) rehearsal.cuts |= 1U << index;
  }
  rehearsal.first_warp = kWarps - std::bit_width(rehearsal.cuts);  // the last warps have the least else to do
  return rehearsal;
}

}  // namespace

void queue_job(Launcher& launcher, int blocks, Needs needs, Job job) {
  if (launcher.card.dependent_launch) job.rehearsal = plan_rehearsal(job.cuts);
  needs.blocks = blocks;
  needs.is_before_mixer = launcher.next<ops::Mix>() != nullptr;
  needs.wake = launcher.wake();
  if (job.float_blocks > 0) {
    std::ranges::copy(lay_out_apart(launcher.card, needs), job.layouts);
  } else {
    job.layouts[0] = lay_out(launcher.card, needs);
  }
  for (Cut& cut : job.cuts) {
    if (cut.unit_bytes > 0)
      cut.piece_units = job.layouts[job.float_blocks > 0 && cut.is_float ? 1 : 0].piece_units(cut);
  }
  const int tiles = ceil_div(needs.rows, job.layouts[0].tile);
  const int bytes = std::max(job.layouts[0].bytes, job.layouts[1].bytes);
  queue(launcher, run_job, {dim3(blocks, tiles), kThreads, sizeof(Notes) + bytes}, job);
  if (blocks * tiles <= launcher.card.multiprocessors)
    launcher.set_wake({.resident_bytes = bytes, .streams_experts = needs.routes && needs.rows > 1});
}

}  // namespace headway::cuda::decode
