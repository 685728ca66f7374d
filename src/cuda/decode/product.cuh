// A block's part in a decode product.
#pragma once

#include "cuda/codebooks.cuh"
#include "cuda/decode/input_tile.cuh"
#include "cuda/decode/job.h"
#include "cuda/decode/runs.cuh"

namespace headway::cuda::decode {

__device__ __forceinline__ int own_slice(const Job& job) {
  const int block = block_number();
  return block - quotient(block, job.slices) * job.slices;
}

class Product {
 public:
  __device__ __forceinline__ explicit Product(const Job& job)
      : job(job), warp(warp_number()), input(job.layout, warp, rows()), layout_(job.layout) {
    Slot(layout_, warp).open();
    Slot(layout_, Slot::other(warp)).open();
    Slot::release();
    copy_codebooks<kThreads>(layout_.span, block_memory<uint4>(layout_.codebooks + layout_.span.first * layout_.copies),
                             layout_.copies);
  }

  /// The step's row that is this block's first, and how many it has.
  [[nodiscard]] __device__ __forceinline__ int first_row() const { return tile_number() * job.layout.tile; }
  [[nodiscard]] __device__ __forceinline__ int rows() const {
    return min(job.layout.tile, job.layout.rows - first_row());
  }

  /// Starts to stream the weights. Lane r of the first warp calls `describe(r)` for run r.
  ///
  /// While the previous kernel runs, only a window of copies is under way. More would fill the memory's queues, where
  /// that kernel's loads, stores and instructions would then wait for microseconds.
  template <class Describe>
  __device__ __forceinline__ void start(Describe describe) const {
    if (warp == 0) {
      const Run run = describe(static_cast<int>(thread_number()));
      notes().is_due = 0;
      note_run(layout_, run, job.cuts[run.matrix]);
    }
    __syncthreads();
    const int filled = filled_slots();
#pragma unroll 1
    for (int turn = 0, number = warp; turn < filled; ++turn, number = Slot::other(number)) {
      if (number >= layout_.window) Slot(layout_, number - layout_.window).give_way();
      request_piece(Slot(layout_, number), number);
    }
    __syncwarp();
  }

  [[nodiscard]] __device__ __forceinline__ static Share share(int run) { return notes().runs.shares[run]; }

  /// Waits for the previous kernel, then loads the block's rows of the job's input.
  __device__ __forceinline__ void wait_and_load() const {
    if (job.rounded != nullptr)
      return input.load(job.rounded + first_row() * (layout_.width / unsigned{quant::kGroup}));
    const int slice = own_slice(job);
    ops::Input own = from_row(job.input, first_row() * job.slices + slice);
    if (own.norm.weight != nullptr && !own.norm.shared) own.norm.weight += slice * own.width;
    input.load(own, job.slices * own.width);
  }

  /// Multiplies every run by the input. The block has loaded that and synchronised.
  ///
  /// In a rehearsal a warp for each matrix multiplies whatever is there, even as it is written, and stores nothing.
  /// That fetches the format's code, which would otherwise come late and queue behind the weights.
  __device__ __forceinline__ void multiply(bool is_rehearsal) const {
    if (!is_rehearsal && warp == kWarps - 1) input.find_scales();
    const unsigned all_rows = __shfl_sync(kWholeWarp, is_rehearsal ? 1 : (1U << rows()) - 1, 0);
    const int slots = is_rehearsal ? set_up_rehearsal() : filled_slots();
    int number = warp;
#pragma unroll 1
    for (int turn = 0, filled = slots; filled > 0; ++turn) {
      const Slot slot(layout_, number, turn >> (slots - 1));
      const Side& own = is_rehearsal ? notes().rehearsals[warp - job.rehearsal.first_warp] : slot.side();
      const Kind kind{__shfl_sync(kWholeWarp, own.shape.kind, 0)};
      if (!is_rehearsal) slot.wait(/*newest=*/filled == 1);
      with_unit(kind, [&]<class Unit>() { multiply_piece<Unit>(layout_, own, all_rows & ~kind.skipped_rows()); });
      __syncwarp();
      if (is_rehearsal || filled < slots || !refill(number)) --filled;
      if (slots > 1) number = Slot::other(number);
    }
    if (is_rehearsal) return;
    asm volatile("cp.async.wait_all;" ::: "memory");  // for what an epilogue has asked for
    __syncthreads();
  }

  /// The floats that the stage keeps for an input row.
  [[nodiscard]] __device__ __forceinline__ float* kept(int row) const {
    return block_memory<float>(layout_.kept + row * layout_.sheet_bytes);
  }

  /// Weight row `index` of run `run` times input row `row`; or, with a `stride`, every so many of its parts from
  /// `first`.
  [[nodiscard]] __device__ __forceinline__ float sum(int run, int index, int row, int first = 0, int stride = 1) const {
    const RunTable::Half& half = notes().runs.halves[run][0];
    const int count = half.row_parts;
    const float* parts = block_memory<float>(half.parts + row * layout_.sheet_bytes) + index * count;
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
  const InputTile input;

 private:
  /// Each slot starts with the piece of its own number, if there is one. Returns how many of those this warp has.
  [[nodiscard]] __device__ __forceinline__ int filled_slots() const {
    const int end = min(notes().runs.pieces, layout_.slots);
    return __shfl_sync(kWholeWarp, (warp < end ? 1 : 0) + (Slot::other(warp) < end ? 1 : 0), 0);
  }

  /// Claims the next piece for a slot, if any is left.
  [[nodiscard]] __device__ __forceinline__ bool refill(int number) const {
    const int pieces = __shfl_sync(kWholeWarp, notes().runs.pieces, 0);
    if (pieces <= layout_.slots) return false;
    const Slot slot(layout_, number);
    int piece = 0;
    if (slot.lane() == 0) {
      asm volatile("atom.shared.add.u32 %0, [%1], 1;"
                   : "=r"(piece)
                   : "r"(memory_start() + unsigned{offsetof(Notes, runs.unclaimed)}));
    }
    piece = __shfl_sync(kWholeWarp, piece, 0);
    if (piece >= pieces) return false;
    request_piece(slot, piece);
    __syncwarp();
    return true;
  }

  /// Returns the number of pieces that this warp rehearses.
  [[nodiscard]] __device__ __forceinline__ int set_up_rehearsal() const {
    const int matrix = warp - job.rehearsal.first_warp;
    if (matrix < 0 || (job.rehearsal.cuts >> matrix & 1) == 0) return 0;
    if (thread_number() % kWarp == 0)
      notes().rehearsals[matrix] = {.shape = {1U << 31, 1, 0, Kind::of(job.cuts[matrix], 0).bits}};
    __syncwarp();
    return 1;
  }

  const Layout& layout_;
};

}  // namespace headway::cuda::decode
