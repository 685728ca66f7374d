#pragma once

// The core of every decode kernel that multiplies by weights. A kernel says which rows its block owns, and those start
// to stream into shared memory at once, usually while the previous kernel is still running. It then waits for its
// input, loads it, multiplies, and makes its output from the sums.

#include "cuda/decode/dots.cuh"
#include "cuda/decode/slots.cuh"

namespace headway::cuda::decode {

/// Consecutive rows of a matrix.
struct Share {
  int first;
  int count;
};

__device__ __forceinline__ Share share_of(unsigned rows, unsigned block, unsigned blocks) {
  const unsigned first = rows * block / blocks;
  return {static_cast<int>(first), static_cast<int>(rows * (block + 1) / blocks - first)};
}

/// Rows that a block multiplies. `cut` describes just those.
struct Run {
  Cut cut;
  int input;  // the input's first group
  int sums;   // where the run's sums begin
  int first_piece;
  int end_piece;
};

/// `offset` is added to the matrix's address.
__device__ __forceinline__ Run run_of(Cut cut, Share share, size_t offset = 0, int input = 0) {
  cut.data += offset + static_cast<size_t>(share.first) * cut.stride;
  cut.rows = share.count;
  return {cut, input};
}

template <int Rows>
class Product {
 public:
  __device__ __forceinline__ explicit Product(const Layout& layout)
      : input(layout), layout_(layout), slots_(block_memory(), layout.slots) {}

  /// The step's row that is this block's first, and how many it has.
  [[nodiscard]] __device__ __forceinline__ int first_row() const { return blockIdx.y * Rows; }
  [[nodiscard]] __device__ __forceinline__ int rows() const {
    return Rows == 1 ? 1 : min(Rows, layout_.rows - first_row());
  }

  /// Starts to stream the weights. The first warp calls `run_for(lane)` in all its lanes; the first `count` results
  /// count.
  template <class RunFor>
  __device__ __forceinline__ void start(int count, RunFor run_for) {
    const int lane = threadIdx.x % kWarp;
    if (threadIdx.x < kWarp) {
      Run run = run_for(lane);
      const int rows = lane < count ? run.cut.rows : 0;
      const int pieces = divide(rows + run.cut.piece_rows - 1, run.cut.piece_rows) * run.cut.segments;
      const int own = lane < count ? (rows * run.cut.segments) << 16 | pieces : 0;
      int through = own;  // both running totals at once
#pragma unroll
      for (int distance = 1; distance < kWarp; distance *= 2) {
        const int before = __shfl_up_sync(kWholeWarp, through, distance);
        if (lane >= distance) through += before;
      }
      run.sums = (through - own) >> 16;
      run.first_piece = (through - own) & 0xffff;
      run.end_piece = through & 0xffff;
      runs()[lane] = run;
    }
    __syncthreads();
    end_piece_ = runs()[lane].end_piece;
    turns_ = ceil_div<int>(runs()[kWarp - 1].end_piece - threadIdx.x / kWarp, kWarps);
    for (int turn = 0; turn < min(turns_, slots_.count()); ++turn) request(turn);
  }

  /// Multiplies every run by the input, which the block has loaded by now.
  __device__ __forceinline__ void multiply() {
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < turns_; ++turn) {
      const Piece piece = described(turn);
      const std::uint8_t* weights = slots_.wait(turn, slots_.count() == 1 || turn + 1 == turns_) + piece.skip;
      quant::with_format(piece.format,
                         [&]<class Block>(Block) { multiply_piece<Block, Rows>(piece, weights, input, sums()); });
      __syncwarp();
      if (turn + slots_.count() < turns_) request(turn + slots_.count());
    }
    __syncthreads();
  }

  /// Weight row `index` of run `run`, times input row `row`.
  [[nodiscard]] __device__ __forceinline__ float sum(int run, int index, int row) const {
    const int segments = runs()[run].cut.segments;
    const float* parts = sums() + (runs()[run].sums + index * segments) * Rows + row;
    float total = parts[0];
#pragma unroll 1
    for (int segment = 1; segment < segments; ++segment) total += parts[segment * Rows];
    return total;
  }

  const InputTile input;

 private:
  /// Exact for the small numbers that it gets, and far shorter than an integer division.
  __device__ __forceinline__ static int divide(int value, int by) { return __fdividef(value + 0.5F, by); }

  __device__ __forceinline__ static Run* runs() {
    __shared__ Run all[kWarp];
    return all;
  }
  [[nodiscard]] __device__ __forceinline__ Piece& described(int turn) const {
    __shared__ Piece all[kWarps][kMaxSlots];
    return all[threadIdx.x / kWarp][slots_.slot(turn)];
  }
  [[nodiscard]] __device__ __forceinline__ float* sums() const {
    return reinterpret_cast<float*>(block_memory() + layout_.sums);
  }

  /// Finds the piece that this warp takes on turn `turn`, and starts its copy.
  __device__ __forceinline__ void request(int turn) const {
    const int number = turn * kWarps + threadIdx.x / kWarp;
    const Run& run = runs()[__popc(__ballot_sync(kWholeWarp, end_piece_ <= number))];
    const Cut& cut = run.cut;
    const int index = number - run.first_piece;
    const int row = cut.segments == 1 ? index * cut.piece_rows : divide(index, cut.segments);
    const int segment = cut.segments == 1 ? 0 : index - row * cut.segments;
    const bool last = segment + 1 == cut.segments;
    const std::uint8_t* from = cut.data + (row * cut.stride + segment * cut.segment_bytes);

    Piece piece;
    piece.skip = reinterpret_cast<std::uintptr_t>(from) % 16;
    piece.rows = min(cut.piece_rows, cut.rows - row);
    piece.row_bytes = last ? cut.last_bytes : cut.segment_bytes;
    piece.groups = last ? cut.last_groups : cut.segment_groups;
    piece.input = run.input + segment * cut.segment_groups;
    piece.sums = run.sums + row * cut.segments + segment;
    piece.lanes_log2 = cut.lanes_log2;
    piece.format = cut.format;
    slots_.start(turn, from - piece.skip, round_up<unsigned>(piece.skip + piece.rows * piece.row_bytes, 16));
    if (threadIdx.x % kWarp == 0) described(turn) = piece;
    __syncwarp();
  }

  const Layout& layout_;
  Slots slots_;
  int end_piece_ = 0;  // of the run with this lane's number
  int turns_ = 0;      // pieces that this warp takes
};

/// The epilogue that adds a block's output to the residual. Four neighbouring threads share a column, one for each
/// stream.
template <int Rows>
class ResidualAdder {
 public:
  /// Made after the dependency wait, and early, so that its loads are done by the time they are needed.
  __device__ __forceinline__ ResidualAdder(const ops::Residual& residual, const Product<Rows>& product, Share columns)
      : residual_(residual), product_(product), columns_(columns) {
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      if (!has_work(row)) continue;
      weights_[row] = residual.weights != nullptr ? residual.weights[stream(row)] : 1;
      before_[row] = *address(row);
    }
  }

  /// `output(index, row)` gives the block's output in its column number `index`.
  template <class Output>
  __device__ __forceinline__ void add(Output output) const {
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      if (has_work(row)) *address(row) = fmaf(weights_[row], output(index(), row), before_[row]);
    }
  }

 private:
  __device__ __forceinline__ static int index() { return threadIdx.x / ops::kMaxStreams; }

  [[nodiscard]] __device__ __forceinline__ bool has_work(int row) const {
    return row < product_.rows() && threadIdx.x % ops::kMaxStreams < residual_.streams && index() < columns_.count;
  }
  [[nodiscard]] __device__ __forceinline__ int stream(int row) const {
    return (product_.first_row() + row) * residual_.streams + threadIdx.x % ops::kMaxStreams;
  }
  [[nodiscard]] __device__ __forceinline__ float* address(int row) const {
    return residual_.values + stream(row) * residual_.width + columns_.first + index();
  }

  const ops::Residual& residual_;
  const Product<Rows>& product_;
  Share columns_;
  float weights_[Rows];
  float before_[Rows];
};

/// Queues the variant of a kernel that suits the layout.
template <class Arguments>
void queue_product(const Launcher& launcher, void (*one_row)(Arguments), void (*tiled)(Arguments), int blocks,
                   const Arguments& arguments) {
  const Layout& layout = arguments.layout;
  queue(launcher, layout.tile == 1 ? one_row : tiled,
        {dim3(blocks, ceil_div(layout.rows, layout.tile)), kThreads, static_cast<size_t>(layout.bytes)}, arguments);
}

}  // namespace headway::cuda::decode
