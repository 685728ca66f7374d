#include <algorithm>
#include <array>
#include <vector>

#include "cuda/prefill/product.cuh"
#include "cuda/prefill/product_kernel.cuh"

namespace headway::cuda::prefill {
namespace {

struct Shape {
  int rows;
  void (*kernel)(Job);
  size_t input_bytes;
};

template <int Rows, int BlocksPerMultiprocessor>
constexpr Shape kShape{Rows, multiply_tile<Rows, BlocksPerMultiprocessor>, sizeof(InputTile<Rows>)};

constexpr int kTallestTile = 128;
constexpr std::array kShapes{kShape<kShortestTile, 3>, kShape<64, 3>, kShape<kTallestTile, 2>};

/// What is left for weights beside the tallest tile, on the cards with the least shared memory.
constexpr int kWeightBytes = 99 * 1024 - sizeof(InputTile<kTallestTile>);

constexpr int kBandTiles = 16;
constexpr int kLongestBlockSteps = 2;
constexpr int kFewestPartSteps = 4;

TiledTarget tile(const Target& target) {
  const Staging staging(target.weights);
  const int warps = std::min((kWeightBytes - staging.codebooks.bytes) / (staging.warp_chunks() * kChunk), kTileWarps);
  return {target, staging, warps, ceil_div(target.weights.first.rows, warps * kWarpOutputs)};
}

int count_tiles(std::span<const Target> targets) {
  int tiles = 0;
  for (const Target& target : targets) tiles += tile(target).tiles;
  return tiles;
}

const Shape& shape_for(int rows) {
  return *std::ranges::find_if(kShapes, [&](const Shape& shape) { return shape.rows >= std::min(rows, kTallestTile); });
}

/// The tallest tile that gives every multiprocessor a block. Taller tiles unpack each weight fewer times.
const Shape& dense_shape(const Card& card, int rows, int blocks_per_tile) {
  int tile_rows = shape_for(rows).rows;
  while (tile_rows > kShortestTile && ceil_div(rows, tile_rows) * blocks_per_tile < card.multiprocessors)
    tile_rows /= 2;
  return shape_for(tile_rows);
}

void queue_job(const Launcher& launcher, std::span<const Target> targets, Job job) {
  size_t weight_bytes = 0;
  for (size_t i = 0; i < targets.size(); ++i) {
    const TiledTarget& target = job.targets[i] = tile(targets[i]);
    weight_bytes = std::max<size_t>(
        weight_bytes, target.staging.codebooks.bytes + target.warps * target.staging.warp_chunks() * kChunk);
  }
  const int output_tiles = count_tiles(targets);
  const bool grouped = job.grouping.longest_run > 0;
  const Shape& shape = grouped ? shape_for(job.grouping.longest_run)
                               : dense_shape(launcher.card, job.input.rows, output_tiles * job.parts);
  const int row_tiles = grouped ? job.grouping.run_count : ceil_div(job.input.rows, shape.rows);
  const int bands = ceil_div(row_tiles, kBandTiles);
  const dim3 blocks(ceil_div(row_tiles, bands), output_tiles, bands * job.parts);

  // The program may later run with fewer rows, when it is too late to load another shape.
  if (launcher.stream == nullptr) {
    for (const Shape& other : kShapes) prepare_kernel(launcher.card, reinterpret_cast<const void*>(other.kernel));
  }
  queue(launcher, shape.kernel, {blocks, dim3(kTileThreads), shape.input_bytes + weight_bytes}, job);
}

int count_steps(const RoundedRows& input) { return input.width / kStepColumns; }

}  // namespace

int longest_run_for(int typical_rows) { return shape_for(2 * typical_rows).rows; }

void multiply(Launcher& launcher, const RoundedRows& input, std::span<const Target> targets) {
  multiply(launcher, input, targets, {});
}

void multiply(Launcher& launcher, const RoundedRows& input, std::span<const Target> targets, const Grouping& grouping) {
  queue_job(launcher, targets, {.input = input, .grouping = grouping, .part_steps = count_steps(input)});
}

Parts multiply_in_parts(Launcher& launcher, const RoundedRows& input, std::span<const ops::Matrix> matrices) {
  std::vector<Target> targets;
  int pitch = 0;
  for (const ops::Matrix& matrix : matrices) {
    targets.push_back({.weights = {matrix}});
    pitch += round_up(matrix.rows, kQuad);
  }

  const int steps = count_steps(input);
  const int most_parts = ceil_div(steps, kFewestPartSteps);
  const int tiles_to_fill = 2 * launcher.card.multiprocessors / count_tiles(targets);
  const int wanted_parts = std::clamp(tiles_to_fill / ceil_div(input.rows, kTallestTile), 1, most_parts);
  const int part_steps = round_up(ceil_div(steps, wanted_parts), kLongestBlockSteps);
  const int parts = ceil_div(steps, part_steps);

  // Fewer rows may be cut into more parts, so this is a bound that only grows with the rows.
  const int room = std::clamp(tiles_to_fill * kTallestTile, input.rows, most_parts * input.rows);
  float* const values = launcher.scratch<float>(static_cast<size_t>(room) * pitch);
  int column = 0;
  for (Target& target : targets) {
    target.floats = values + column;
    target.pitch = pitch;
    column += round_up(target.weights.first.rows, kQuad);
  }
  queue_job(launcher, targets, {.input = input, .parts = parts, .part_steps = part_steps});
  return {values, parts, input.rows, pitch};
}

}  // namespace headway::cuda::prefill
