#include <algorithm>

#include "cuda/cache/copy.cuh"

namespace headway::cuda {
namespace {

using cache::kThreads;

// Each keeps about 256 KB of reads in flight. That fills the bus, and more would only hold up the flags.
constexpr int kCopyingBlocks = 32;
constexpr int kStreamingBlocks = 8;

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::LoadExperts& op) {
  const int copying_blocks = std::min(kCopyingBlocks, launcher.card.multiprocessors - 1);
  if (batch.phase == ops::Phase::decode) {
    queue(launcher, cache::assign_slots, {op.share.most_rows > 0 ? 2U : 1U, kThreads}, op, batch,
          copying_blocks * kThreads / kWarp);
  } else {
    queue(launcher, cache::lend_slots, {1, kThreads}, op.books, op.spare(batch.rows).lent_slots, op.ledger);
    launcher.join();
    queue(launcher, cache::assign_spare_room, {dim3(batch.rows), kThreads}, op, batch.step);
  }
  const int rounds = ceil_div(std::min(op.count, batch.rows * op.used), op.round_size());
  const Grid grid{dim3(1 + copying_blocks), kThreads};
  for (int round = 0; round < rounds; ++round) {
    queue(launcher, op.is_staged ? cache::copy_misses<true> : cache::copy_misses<false>, grid, op, batch, round);
  }
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::StreamExperts& op) {
  queue(launcher.fork(), cache::stream_experts, {kStreamingBlocks, kThreads}, op.next, batch.rows);
}

}  // namespace headway::cuda
