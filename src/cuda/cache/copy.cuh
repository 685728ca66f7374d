#pragma once

// The kernels that read experts across the bus, which they do as fast as the copy engine.

#include "cuda/cache/assign.cuh"

namespace headway::cuda::cache {

/// The threads that share a copy.
struct Team {
  unsigned member;
  unsigned size;
};

/// Copies the 16-byte units `unit_of(i)`, for i from `begin` to `end`. A thread has `Depth` reads in flight. `Fresh` is
/// for memory that the host rewrites.
template <int Depth, bool Fresh, class Map>
__device__ __forceinline__ void copy_units(void* to, const void* from, unsigned begin, unsigned end, Team team,
                                           Map unit_of) {
  // Warps read whole lines.
  for (unsigned first = begin / kWarp * kWarp + team.member; first < end; first += Depth * team.size) {
    const auto takes = [&](unsigned at) { return at >= begin && at < end; };
    uint4 units[Depth];
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      const unsigned at = first + i * team.size;
      if (!takes(at)) continue;
      const uint4* unit = static_cast<const uint4*>(from) + unit_of(at);
      units[i] = Fresh ? __ldcv(unit) : __ldcs(unit);
    }
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      const unsigned at = first + i * team.size;
      if (takes(at)) static_cast<uint4*>(to)[unit_of(at)] = units[i];
    }
  }
}

template <int Depth, bool Fresh>
__device__ __forceinline__ void copy_bytes(std::byte* to, const std::byte* from, size_t begin, size_t end, Team team) {
  copy_units<Depth, Fresh>(to, from, begin / sizeof(uint4), end / sizeof(uint4), team, [](unsigned at) { return at; });
}

__device__ __forceinline__ std::uint32_t serial_of(const ops::LoadExperts& op, int round) {
  return ops::call_after(op.ledger->call_before, round + 1);
}

/// The whole block waits for one thread to `hear` from the host, and poisons the step if that fails.
template <class Hear>
__device__ __forceinline__ bool await_host(ops::ExpertLedger& ledger, ops::Step& step, Hear hear) {
  const bool has_failed = threadIdx.x == 0 && (__ldcg(&ledger.broken) != 0 || !hear());
  if (has_failed) ledger.broken = step.poisoned = 1;
  return __syncthreads_or(has_failed) == 0;
}

__device__ __forceinline__ bool await_staging(const ops::LoadExperts& op, ops::Step& step, int round) {
  return await_host(*op.ledger, step, [&] {
    return await_together(op.desk.call->staged, serial_of(op, round), op.patience, op.ledger->staged[round]);
  });
}

/// The whole block makes a load's first call.
__device__ __forceinline__ void call_host(const ops::LoadExperts& op, int rows) {
  const ops::ExpertMisses& misses = op.ledger->misses;
  ops::ExpertCall& call = *op.desk.call;
  for (int i = threadIdx.x; i < misses.count; i += kThreads) call.misses.list[i] = misses.list[i];
  if (misses.shared > 0 && threadIdx.x < rows * op.used) call.misses.chosen[threadIdx.x] = misses.chosen[threadIdx.x];
  if (threadIdx.x == 0) {
    call.layer = op.layer;
    call.rows = rows;
    call.first = 0;
    call.misses.count = misses.count;
    call.misses.shared = misses.shared;
  }
  __syncthreads();  // with which the release below covers every thread's writes
  if (threadIdx.x == 0) raise(call.called, serial_of(op, 0));
}

/// One block waits for the host, and then makes the next call or fetches the sums.
__device__ __forceinline__ void hear_from_host(const ops::LoadExperts& op, const ops::Batch& batch, int round) {
  __shared__ unsigned shared_choices[kThreads];  // listed, so that their sums take few trips across the busy bus
  __shared__ unsigned listed;
  ops::ExpertLedger& ledger = *op.ledger;
  if (threadIdx.x == 0) listed = 0;
  if (round == 0) call_host(op, batch.rows);
  __syncthreads();
  const int choices = ledger.misses.shared > 0 ? batch.rows * op.used : 0;
  if (threadIdx.x < choices && ledger.host_rows[ledger.misses.chosen[threadIdx.x]] > 0)
    shared_choices[atomicAdd(&listed, 1)] = threadIdx.x;
  if (op.is_staged && !await_staging(op, *batch.step, round)) return;  // or the next call could hide it
  const auto is_answered = [&] { return await(op.desk.call->answered, serial_of(op, round), op.patience); };
  if (!await_host(ledger, *batch.step, is_answered)) return;
  if (const int next = (round + 1) * op.round_size(); next < ledger.misses.count) {
    if (threadIdx.x != 0) return;
    op.desk.call->first = next;
    raise(op.desk.call->called, serial_of(op, round + 1));
    return;
  }
  if (choices == 0) return;

  const unsigned units = 2 * op.sources[0].first.rows * sizeof(float) / sizeof(uint4);
  copy_units<8, true>(op.share.sums, op.desk.sums, 0, listed * units, {threadIdx.x, kThreads},
                      [&](unsigned at) { return shared_choices[at / units] * units + at % units; });
  if (threadIdx.x == 0) op.share.adapt(ledger.misses.count, /*host_was_late=*/__ldcg(&ledger.arrival.down) == 0);
}

/// Tells another kernel that this warp's writes so far are done. Each warp counts as a copier, since a barrier for the
/// block would let the bus run dry.
__device__ __forceinline__ void count_down(std::int32_t& warps_left) {
  __syncwarp();
  if (threadIdx.x % kWarp == 0)
    ::cuda::atomic_ref<std::int32_t, ::cuda::thread_scope_device>(warps_left)
        .fetch_sub(1, ::cuda::memory_order_release);
}

/// The first block deals with the host, and the others copy. In decode, Experts starts meanwhile, and goes by
/// `arrival`.
template <bool Staged>
__global__ void __launch_bounds__(kThreads)
    copy_misses(const __grid_constant__ ops::LoadExperts op, const ops::Batch batch, int round) {
  wait_for_inputs();
  const ops::ExpertMisses& misses = op.ledger->misses;
  const int first = round * op.round_size();
  const int end = min(misses.count, first + op.round_size());
  if (first >= end) return;
  if (blockIdx.x == 0) {
    if (Staged || misses.shared > 0) hear_from_host(op, batch, round);
    return;
  }
  const bool has_source = !Staged || await_staging(op, *batch.step, round);
  const bool is_awaited = batch.phase == ops::Phase::decode && end == misses.count;

  const Team team{(blockIdx.x - 1) * kThreads + threadIdx.x, (gridDim.x - 1) * kThreads};
#pragma unroll 1
  for (int matrix = 0; matrix < 3; ++matrix) {
    for (int index = first; has_source && index < end; ++index) {
      const ops::ExpertMiss miss = misses.list[index];
      const auto [start, skipped, bytes] = op.extent(matrix, miss.host_rows);
      const std::byte* from = Staged ? op.staged(index) + start : op.source(matrix, miss.expert);
      copy_bytes<2, Staged>(op.arena + miss.place * ops::kPlaceBytes + start, from, skipped, bytes, team);
    }
    if (is_awaited && matrix > 0) count_down(matrix == 1 ? op.ledger->arrival.gate_and_up : op.ledger->arrival.down);
  }
}

/// Copies the experts that have no slot, in order, until it is told to stop. Every piece that it counts is done.
__global__ void __launch_bounds__(kThreads) stream_experts(const __grid_constant__ ops::LoadExperts op, int rows) {
  __shared__ unsigned taken;
  while (true) {
    __syncthreads();
    if (threadIdx.x == 0)
      taken = atomicOr(&op.ledger->stop_streaming, 0) != 0 ? ~0U : atomicAdd(&op.ledger->streamed, 1);
    __syncthreads();
    const unsigned expert = taken / kStreamedPieces;
    const unsigned piece = taken % kStreamedPieces;
    if (expert >= op.count) return;
    if (op.slot_of(expert) >= 0) continue;
    std::byte* const slot = op.arena + op.place_of_spare(expert, rows) * ops::kPlaceBytes;
#pragma unroll 1
    for (int matrix = 0; matrix < 3; ++matrix) {
      const ops::MatrixExtent extent = op.extent(matrix, 0);
      copy_bytes<8, false>(slot + extent.start, op.source(matrix, expert), extent.bytes * piece / kStreamedPieces,
                           extent.bytes * (piece + 1) / kStreamedPieces, {threadIdx.x, kThreads});
    }
  }
}

}  // namespace headway::cuda::cache
