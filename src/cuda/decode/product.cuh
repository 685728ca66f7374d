#pragma once

// The core of every decode kernel that multiplies by weights. A kernel says which rows its block owns, and those start
// to stream into shared memory at once, usually while the previous kernel is still running. It then waits for its
// input, loads it, multiplies, and makes its output from the sums.

#include "cuda/codebooks.cuh"
#include "cuda/decode/dots.cuh"
#include "cuda/decode/input_tile.cuh"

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

/// Rows that a block multiplies, and that lie in one stretch of memory. A block has up to 32 runs.
struct Run {
  const Cut& cut;
  Share share;    // no rows for a lane without a run
  int input = 0;  // the input's group that a row starts at
};

/// Where the results of one run lie.
template <int Rows>
struct Sums {
  const float* parts;
  int row_parts;

  /// The run's weight row `index` times input row `row`; or, with a `stride`, every so many of its parts from `first`.
  [[nodiscard]] __device__ __forceinline__ float operator()(int index, int row, int first = 0, int stride = 1) const {
    float total = 0;
#pragma unroll 1
    for (int part = first; part < row_parts; part += stride) total += parts[(index * row_parts + part) * Rows + row];
    return total;
  }
};

/// `Gelu` says whether the input has such a gate.
template <int Rows, bool Gelu = false>
class Product {
 public:
  /// In every warp, lane r describes run r.
  __device__ __forceinline__ Product(const Layout& layout, const Run& run)
      : warp(warp_number()),
        input(layout, warp),
        layout_(layout),
        slots_(warp, layout.slots),
        cut_(run.cut),
        data_(cut_.data + static_cast<size_t>(run.share.first) * cut_.row_bytes),
        units_(run.share.count * cut_.row_units),
        input_(run.input) {
    copy_codebooks<kThreads>(layout.span, block_memory<uint4>(layout.codebooks + layout.span.first));
    const int own = (units_ >> cut_.fold_log2) << 16 | ceil_div<unsigned>(units_, cut_.piece_units);
    int through = own;  // the running totals of parts and of pieces
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int before = __shfl_up_sync(kWholeWarp, through, distance);
      if (threadIdx.x % kWarp >= distance) through += before;
    }
    first_part_ = (through - own) >> 16;
    first_piece_ = (through - own) & 0xffff;
    turns_ = ((__shfl_sync(kWholeWarp, through, kWarp - 1) & 0xffff) + kWarps - 1 - warp) / kWarps;
  }

  /// The step's row that is this block's first, and how many it has.
  [[nodiscard]] __device__ __forceinline__ int first_row() const { return blockIdx.y * Rows; }
  [[nodiscard]] __device__ __forceinline__ int rows() const {
    return Rows == 1 ? 1 : min(Rows, layout_.rows - first_row());
  }

  /// Starts to stream the weights, each run's from `offset` bytes further on.
  __device__ __forceinline__ void start(size_t offset = 0) {
    data_ += offset;
#pragma unroll 1
    for (int turn = 0; turn < min(turns_, slots_.count()); ++turn) request(turn);
  }

  /// Where the sums of run `run` will be. A whole warp asks at once, each lane for any run.
  [[nodiscard]] __device__ __forceinline__ Sums<Rows> sums(int run) const {
    return {block_memory<float>(layout_.parts) + __shfl_sync(kWholeWarp, first_part_, run) * Rows,
            __shfl_sync(kWholeWarp, cut_.row_parts(), run)};
  }

  /// Waits for the previous kernel, then loads the block's rows of `source`, which lie `stride` rows apart.
  __device__ __forceinline__ void wait_and_load(const ops::Input& source, int stride = 1) const {
#pragma unroll 1
    for (int row = 0; row < rows(); ++row) {
      const ops::Input own = from_row(source, (first_row() + row) * stride);
      const auto factors = input.prepare(own);
      if (row == 0) wait_for_previous();
      input.load(row, own, factors);
    }
  }

  /// Multiplies every run by the input, which the block has loaded by now. The next kernel starts only here, since its
  /// rush for weights would hold up the loading.
  __device__ __forceinline__ void multiply() {
    let_next_start();
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < turns_; ++turn) {
      slots_.wait(turn, slots_.count() == 1 || turn + 1 == turns_);
      const Piece piece = described(turn);
      multiply_piece<Rows>(layout_, piece);
      __syncwarp();
      if (turn + slots_.count() < turns_) request(turn + slots_.count());
    }
    __syncthreads();
  }

  const int warp;
  const InputTile<Rows, Gelu> input;

 private:
  [[nodiscard]] __device__ __forceinline__ Piece& described(int turn) const {
    __shared__ Piece all[kWarps * kMaxSlots];
    return all[slots_.slot(turn)];
  }

  /// The lane whose run holds this warp's piece for turn `turn` describes it and starts its copy.
  __device__ __forceinline__ void request(int turn) const {
    const int first = (turn * kWarps + warp - first_piece_) * cut_.piece_units;
    const bool owns = static_cast<unsigned>(first) < static_cast<unsigned>(units_);
    const int units = min(cut_.piece_units, units_ - first);
    const std::uint8_t* from = data_ + first * cut_.unit_bytes;
    const unsigned skip = reinterpret_cast<std::uintptr_t>(from) % 16;
    slots_.start(turn, owns, from - skip, round_up<unsigned>(skip + units * cut_.unit_bytes, 16));
    if (!owns) return;
    described(turn) = {.weights = slots_.slot(turn) * kSlotBytes + skip,
                       .first = static_cast<unsigned>(first),
                       .units = static_cast<unsigned>(units),
                       .row_units = static_cast<unsigned>(cut_.row_units),
                       .reciprocal = cut_.reciprocal,
                       .input = static_cast<unsigned>(input_),
                       .parts = static_cast<unsigned>(first_part_),
                       .fold_log2 = static_cast<std::uint8_t>(cut_.fold_log2),
                       .format = cut_.format,
                       .lone_groups = cut_.lone_groups};
  }

  const Layout& layout_;
  Slots slots_;
  // This lane's run.
  const Cut cut_;
  const std::uint8_t* data_;
  int units_;
  int input_;
  int first_part_ = 0;
  int first_piece_ = 0;
  int turns_ = 0;  // pieces that this warp takes
};

/// Threads that share one column of the output in an epilogue.
inline constexpr int kColumnLanes = 8;

/// The epilogue that adds a block's output to the residual.
template <int Rows>
class ResidualAdder {
 public:
  /// Made after the dependency wait, and early, so that its loads are done by the time they are needed.
  __device__ __forceinline__ ResidualAdder(const ops::Residual& residual, const Product<Rows>& product)
      : residual_(residual), product_(product) {
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      weights_[row] =
          residual.weights != nullptr && row < product.rows() && has_stream() ? residual.weights[stream(row)] : 1;
    }
  }

  /// The output in column number `index` of `columns` is the sum of `term(index, row)` over kColumnLanes threads.
  template <class Term>
  __device__ __forceinline__ void add(Share columns, Term term) const {
#pragma unroll 1
    for (int first = 0; first + product_.warp * kWarp / kColumnLanes < columns.count;
         first += kThreads / kColumnLanes) {
      const int index = first + threadIdx.x / kColumnLanes;
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        if (row >= product_.rows()) break;
        const float output = warp_sum<kColumnLanes>(term(min(index, columns.count - 1), row));
        // No other thread adds to this value, so there is no order to depend on. The atomic saves waiting for a load.
        float* value = residual_.values + stream(row) * residual_.width + columns.first + index;
        if (has_stream() && index < columns.count) atomicAdd(value, weights_[row] * output);
      }
    }
  }

 private:
  [[nodiscard]] __device__ __forceinline__ bool has_stream() const {
    return threadIdx.x % kColumnLanes < residual_.streams;
  }
  [[nodiscard]] __device__ __forceinline__ int stream(int row) const {
    return (product_.first_row() + row) * residual_.streams + threadIdx.x % kColumnLanes;
  }

  const ops::Residual& residual_;
  const Product<Rows>& product_;
  float weights_[Rows];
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
