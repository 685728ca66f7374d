#include <algorithm>
#include <cub/block/block_scan.cuh>

#include "cuda/prefill/dispatch.cuh"

namespace headway::cuda::prefill {
namespace {

constexpr int kRoutingWarps = 4;
constexpr int kSortingThreads = 1024;
static_assert(kSortingThreads >= ops::kMaxExperts);

__global__ void route_rows(const float* logits, int rows, int count, int used, Route* routes) {
  const int row = blockIdx.x * kRoutingWarps + threadIdx.x / kWarp;
  const int rank = threadIdx.x % kWarp;
  wait_for_inputs();
  if (row >= rows) return;
  const Route chosen = route(logits + static_cast<size_t>(row) * count, count, used);
  if (rank < used) routes[row * used + rank] = chosen;
}

/// A counting sort by one block, in which thread e keeps expert e's books.
__global__ void __launch_bounds__(kSortingThreads)
    sort_choices(const Dispatch dispatch, int choices, int used, Run* runs, int* sources) {
  using Scan = cub::BlockScan<int, kSortingThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scans[2];
  __shared__ int counters[kSortingThreads];
  const int expert = threadIdx.x;
  const int longest = dispatch.grouping.longest_run;
  counters[expert] = 0;
  __syncthreads();
  wait_for_inputs();

#pragma unroll 4
  for (int i = threadIdx.x; i < choices; i += kSortingThreads) atomicAdd(&counters[dispatch.routes[i].expert], 1);
  __syncthreads();

  const int count = counters[expert];
  int first = 0;
  int run = 0;
  int filled_runs = 0;
  Scan(scans[0]).ExclusiveSum(count, first);
  Scan(scans[1]).ExclusiveSum(ceil_div(count, longest), run, filled_runs);
  for (int done = 0; done < count; done += longest) runs[run++] = {expert, first + done, min(longest, count - done)};
  for (int i = filled_runs + threadIdx.x; i < dispatch.grouping.run_count; i += kSortingThreads) runs[i] = {};
  counters[expert] = first;
  __syncthreads();

  for (int i = threadIdx.x; i < choices; i += kSortingThreads) {
    const int place = atomicAdd(&counters[dispatch.routes[i].expert], 1);
    dispatch.places[i] = place;
    sources[place] = i / used;
  }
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
  queue(launcher, route_rows, {dim3(ceil_div(rows, kRoutingWarps)), dim3(kRoutingWarps * kWarp)}, op.logits, rows,
        op.count, op.used, dispatch.routes);
  queue(launcher, sort_choices, {dim3(1), dim3(kSortingThreads)}, dispatch, choices, op.used, runs, sources);
  return dispatch;
}

}  // namespace headway::cuda::prefill
