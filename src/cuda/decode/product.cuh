// A block's part in a decode product.
#pragma once

#include "cuda/codebooks.cuh"
#include "cuda/decode/feed.cuh"
#include "cuda/decode/input_tile.cuh"
#include "cuda/decode/job.h"

namespace headway::cuda::decode {

__device__ __forceinline__ int own_slice(const Job& job) {
  const int block = block_number();
  return block - quotient(block, job.slices) * job.slices;
}

__device__ __forceinline__ bool is_float_block(const Job& job) { return block_number() < job.float_blocks; }

class Product {
 public:
  __device__ __forceinline__ explicit Product(const Job& job)
      : job(job), warp(warp_number()), layout(job.layouts[is_float_block(job) ? 1 : 0]) {
    Feed(layout).open(warp);
    copy_codebooks<kThreads>(layout.span, block_memory<uint4>(layout.codebooks + layout.span.first * layout.copies),
                             layout.copies);
  }

  /// The step's row that is this block's first, and how many it has.
  [[nodiscard]] __device__ __forceinline__ int first_row() const { return tile_number() * job.layouts[0].tile; }
  [[nodiscard]] __device__ __forceinline__ int rows() const {
    return min(job.layouts[0].tile, job.layouts[0].rows - first_row());
  }

  [[nodiscard]] __device__ __forceinline__ InputTile input() const { return {layout, warp, rows()}; }

  /// The first warp says which weights the block multiplies. Its lane r has run r.
  __device__ __forceinline__ void note(const Run& run) const {
    notes().is_due = 0;
    note_run(layout, run, job.cuts[run.matrix]);
  }

  [[nodiscard]] __device__ __forceinline__ static Share share(int run) { return notes().runs.shares[run]; }

  /// Waits for the previous kernel, then loads the block's rows of the job's input.
  __device__ __forceinline__ void wait_and_load() const {
    if (job.rounded != nullptr)
      return input().load(job.rounded + first_row() * (layout.width / unsigned{quant::kGroup}),
                          job.input.norm.weight != nullptr);
    const int slice = own_slice(job);
    ops::Input own = from_row(job.input, first_row() * job.slices + slice);
    if (own.norm.weight != nullptr && !own.norm.shared) own.norm.weight += slice * own.width;
    input().load(own, job.slices * own.width);
  }

  /// Multiplies every run by the input. The block has loaded that and synchronised.
  ///
  /// In a rehearsal a warp for each matrix multiplies whatever is there, even as it is written, and stores nothing.
  /// That fetches the format's code, which would otherwise come late and queue behind the weights.
  __device__ __forceinline__ void multiply(bool is_rehearsal) const {
    if (!is_rehearsal && warp == kWarps - 1) input().find_scales();
    const unsigned all_rows = __shfl_sync(kWholeWarp, is_rehearsal ? 1 : (1U << rows()) - 1, 0);
    const int pieces = is_rehearsal ? -1 : Feed::pieces();  // spares a register for the flag
    const int matrix = warp - job.rehearsal.first_warp;
    if (is_rehearsal ? set_up_rehearsal(matrix) : warp < min(pieces, layout.workers)) {
      unsigned ticket = Slot::first_ticket(warp);
      if (!is_rehearsal) Slot(layout, ticket).wait();
      unsigned number = is_rehearsal ? kMaxSlots + matrix : warp;
#pragma unroll 1
      while (true) {
        const Side* sides = notes().sides[number];
        const Kind kind{__shfl_sync(kWholeWarp, sides->shape.kind, 0)};
        with_unit(kind, [&]<class Unit>() {
          multiply_piece<Unit>(layout, sides, kind.fold_log2(), all_rows & ~kind.skipped_rows());
        });
        if (pieces <= layout.workers || !Feed(layout).move_on(ticket, pieces)) break;
        Slot(layout, ticket).wait();
        number = Slot(layout, ticket).number();
      }
    }
    if (pieces < 0) return;
    asm volatile("cp.async.wait_all;" ::: "memory");  // for what an epilogue has asked for
    __syncthreads();
  }

  /// The floats that the stage keeps for an input row.
  [[nodiscard]] __device__ __forceinline__ float* kept(int row) const {
    return block_memory<float>(layout.kept + row * layout.sheet_bytes);
  }

  /// Weight row `index` of run `run` times input row `row`; or, with a `stride`, every so many of its parts from
  /// `first`.
  [[nodiscard]] __device__ __forceinline__ float sum(int run, int index, int row, int first = 0, int stride = 1) const {
    const RunTable::Half& half = notes().runs.halves[run][0];
    const int count = half.row_parts;
    const float* parts = block_memory<float>(half.parts + row * layout.sheet_bytes) + index * count;
    constexpr int kBatch = 5;  // reads that overlap; enough for most rows
    float total = 0;
#pragma unroll 1
    for (int part = first; part < count; part += kBatch * stride) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) total += part + i * stride < count ? parts[part + i * stride] : 0;
    }
    return total;
  }

  const Job& job;
  const int warp;
  const Layout& layout;

 private:
  /// Returns whether this warp takes part.
  [[nodiscard]] __device__ __forceinline__ bool set_up_rehearsal(int matrix) const {
    if (matrix < 0 || is_float_block(job) || (job.rehearsal.cuts >> matrix & 1) == 0) return false;
    if (const int side = thread_number() % kWarp; side < 2)
      notes().sides[kMaxSlots + matrix][side] = {.shape = {1U << 31, 1, 0, Kind::of(job.cuts[matrix], 0).bits}};
    __syncwarp();
    return true;
  }
};

}  // namespace headway::cuda::decode
