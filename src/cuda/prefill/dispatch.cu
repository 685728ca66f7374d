#include <algorithm>
#include <cub/block/block_scan.cuh>

#include "cuda/prefill/dispatch.cuh"

namespace headway::cuda::prefill {
namespace {

__global__ void clear_counts(int* counts) {
  wait_for_inputs();
  counts[threadIdx.x] = 0;
}

/// Leaves in `places` each choice's place among those of the same expert.
__global__ void route_rows(const float* logits, int count, int used, const Dispatch dispatch, int* counts) {
  __shared__ RouteMemory memory;
  const int row = blockIdx.x;
  const int rank = threadIdx.x;
  wait_for_inputs();
  const Route chosen = weigh(choose(logits + static_cast<size_t>(row) * count, count, used, memory), used);
  if (rank >= used) return;
  dispatch.routes[row * used + rank] = chosen;
  dispatch.places[row * used + rank] = atomicAdd(counts + chosen.expert, 1);
}

/// Ends a counting sort. In every block thread e finds where expert e begins, and then places one choice.
__global__ void __launch_bounds__(ops::kMaxExperts)
    sort_choices(const Dispatch dispatch, const int* counts, int choices, int used, Run* runs, int* sources,
                 const std::int32_t* expert_places) {
  using Scan = cub::BlockScan<int, ops::kMaxExperts, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scans[2];
  __shared__ int firsts[ops::kMaxExperts];
  const int expert = threadIdx.x;
  wait_for_inputs();

  const int count = counts[expert];
  int first = 0;
  Scan(scans[0]).ExclusiveSum(count, first);
  firsts[expert] = first;
  __syncthreads();
  if (const int choice = blockIdx.x * blockDim.x + threadIdx.x; choice < choices) {
    const int place = dispatch.places[choice] += firsts[dispatch.routes[choice].expert];
    sources[place] = choice / used;
  }
  if (blockIdx.x > 0) return;

  const int longest = dispatch.grouping.longest_run;
  int run = 0;
  int filled_runs = 0;
  Scan(scans[1]).ExclusiveSum(ceil_div(count, longest), run, filled_runs);
  const int place = expert_places != nullptr && count > 0 ? expert_places[expert] : expert;
  for (int done = 0; done < count; done += longest) runs[run++] = {place, first + done, min(longest, count - done)};
  for (int i = filled_runs + threadIdx.x; i < dispatch.grouping.run_count; i += blockDim.x) runs[i] = {};
}

}  // namespace

Dispatch dispatch_rows(Launcher& launcher, int rows, const ops::Experts& op) {
  const int choices = rows * op.used;
  const auto most_runs = [&](int longest) { return std::min(choices, choices / longest + op.count); };
  const int longest = longest_run_for(choices / op.count);
  auto* const runs = launcher.scratch<Run>(most_runs(kShortestTile));
  auto* const sources = launcher.scratch<int>(choices);
  const Dispatch dispatch{
      launcher.scratch<Route>(choices), launcher.scratch<int>(choices), {runs, most_runs(longest), longest, sources}};
  auto* const counts = launcher.scratch<int>(ops::kMaxExperts);
  queue(launcher, clear_counts, {dim3(1), dim3(ops::kMaxExperts)}, counts);
  queue(launcher, route_rows, {dim3(rows), dim3(kWarp)}, op.logits, op.count, op.used, dispatch, counts);
  queue(launcher, sort_choices, {dim3(ceil_div(choices, ops::kMaxExperts)), dim3(ops::kMaxExperts)}, dispatch, counts,
        choices, op.used, runs, sources, op.places);
  return dispatch;
}

}  // namespace headway::cuda::prefill
