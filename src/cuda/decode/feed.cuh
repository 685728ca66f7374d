// How a block's pieces pass through its slots. They are asked for and multiplied in order, each in whichever slot and
// by whichever warp is free first.
#pragma once

#include "cuda/decode/runs.cuh"

namespace headway::cuda::decode {

class Feed {
 public:
  __device__ __forceinline__ explicit Feed(const Layout& layout) : layout_(layout) {}

  /// Before anything else. The later warps do it, since the first ones have the runs to find.
  __device__ __forceinline__ void open(int warp) const {
    constexpr int kOpeners = kWarps / 2;
    if (warp < kOpeners) return;
#pragma unroll
    for (int first = 0; first < kMaxSlots; first += kOpeners) Slot::first_use(layout_, first + warp - kOpeners).open();
#pragma unroll 1
    for (int piece = thread_number() - kOpeners * kWarp; piece < layout_.most_pieces; piece += kOpeners * kWarp)
      ticket_of(piece) = piece < layout_.slots ? Slot::first_ticket(piece) : 0;
    Slot::allow_copies();
  }

  /// Once the runs are noted and the block has synchronised. Each slot gets the piece of its own number, and each warp
  /// begins with that of its own. A warp fills every kWarps-th slot, from `number` up to `limit`, and returns the next.
  ///
  /// While the previous kernel runs, only a window of copies is under way. More would fill the memory's queues, where
  /// that kernel's loads, stores and instructions would then wait for microseconds.
  [[nodiscard]] __device__ __forceinline__ int fill(int number, int limit) const {
    const int end = min(min(pieces(), layout_.slots), limit);
#pragma unroll 1
    for (; number < end; number += kWarps) {
      if (number >= layout_.window) Slot::first_use(layout_, number - layout_.window).give_way();
      request_piece(Slot::first_use(layout_, number), number);
    }
    __syncwarp();
    return number;
  }

  [[nodiscard]] __device__ __forceinline__ static int pieces() {
    return __shfl_sync(kWholeWarp, notes().runs.pieces, 0);
  }

  /// A warp claims the next piece, if any is left, and swaps `ticket` for that piece's. The slot that it has emptied
  /// goes to the first piece that has none.
  [[nodiscard]] __device__ __forceinline__ bool move_on(unsigned& ticket, int pieces) const {
    const Slot emptied = Slot(layout_, ticket).next_use();
    int piece = 0;
    __syncwarp();
    if (emptied.lane() == 0) {
      // For an addition, the compiler would spend a dozen instructions on gathering the lanes.
      asm volatile("atom.shared.inc.u32 %0, [%1], 0x7fffffff;"
                   : "=r"(piece)
                   : "r"(memory_start() + unsigned{offsetof(Notes, runs.unclaimed)}));
    }
    piece = __shfl_sync(kWholeWarp, piece, 0);
    if (piece >= pieces) return false;
    if (const int later = piece + layout_.slots - layout_.workers; later < pieces) {
      ticket_of(later) = emptied.ticket();
      request_piece(emptied, later);
      __syncwarp();
    }
    // The warp that gives this piece its slot has claimed an earlier one, but may not be done yet.
    do ticket = __shfl_sync(kWholeWarp, ticket_of(piece), 0);
    while (ticket == 0);
    return true;
  }

 private:
  /// 0 until the piece has a slot. Whoever reads it must also see that the slot's last use has ended. Shared memory has
  /// no cache that could hide that, and a release would put a fence in every piece's way.
  [[nodiscard]] __device__ __forceinline__ volatile std::uint8_t& ticket_of(int piece) const {
    return *block_memory(layout_.tickets + piece);
  }

  const Layout& layout_;
};

}  // namespace headway::cuda::decode
