#include "synth/synth.h"

#include <algorithm>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/parallel.h"
#include "synth/describe.h"
#include "synth/destination.h"
#include "synth/layout.h"
#include "synth/weights.h"

namespace headway::synth {
namespace {

constexpr int kMaxLayers = 128;

/// Some rows of one tensor.
struct Piece {
  size_t shard;
  size_t tensor;
  std::uint64_t offset;  // within the tensor
  size_t bytes;
  double place;  // how far through its shard it lies
};

Preset choose_preset(const Options& options) {
  Preset preset = find_preset(options.preset);
  preset.layers = options.layers.value_or(preset.layers);
  const int fewest = preset.flash_next ? kPleLayer + 1 : 1;
  if (preset.layers < fewest || preset.layers > kMaxLayers) {
    fail("{} can have from {} to {} layers, not {}", preset.name, fewest, kMaxLayers, preset.layers);
  }
  if (options.table_folder && !preset.table_stands_alone) {
    fail("{} has no PLE table in a shard of its own, so it takes no folder for one", preset.name);
  }
  return preset;
}

/// In an order that fills all shards at once, each from its start.
std::vector<Piece> cut_into_pieces(std::span<const Shard> shards, const Destination& destination) {
  std::vector<Piece> pieces;
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    double place = 0;
    for (size_t index = 0; index < shards[shard].size(); ++index) {
      const Tensor& tensor = shards[shard][index];
      const std::uint64_t total = tensor.stored.bytes();
      const size_t step = kMaxPieceBytes / tensor.row_bytes() * tensor.row_bytes();
      for (std::uint64_t offset = 0; offset < total; offset += step) {
        pieces.push_back({shard, index, offset, std::min(step, total - offset), place});
        place += static_cast<double>(pieces.back().bytes) / static_cast<double>(destination.writer(shard).size());
      }
    }
  }
  std::ranges::sort(pieces, {}, &Piece::place);
  return pieces;
}

}  // namespace

std::filesystem::path write_model(const Options& options) {
  const Preset preset = choose_preset(options);
  const gguf::Metadata metadata = describe(preset);
  const std::vector<Shard> shards = lay_out(preset, metadata);
  Destination destination(options, metadata, shards);

  Weights weights(preset, options.random, Seed(options.seed));
  std::vector<std::vector<RowSource>> sources(shards.size());
  std::uint64_t total = 0;
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    for (const Tensor& tensor : shards[shard]) {
      sources[shard].push_back(weights.source_for(tensor));
      total += tensor.stored.bytes();
    }
  }

  const std::vector<Piece> pieces = cut_into_pieces(shards, destination);
  std::mutex progress_mutex;
  std::uint64_t written = 0;
  parallel_for(pieces.size(), options.threads, [&](size_t index) {
    const Piece& piece = pieces[index];
    const auto scratch = std::make_unique_for_overwrite<std::byte[]>(piece.bytes);
    const std::uint64_t first_row = piece.offset / shards[piece.shard][piece.tensor].row_bytes();
    const auto bytes = sources[piece.shard][piece.tensor](first_row, {scratch.get(), piece.bytes});
    destination.writer(piece.shard).write(piece.tensor, piece.offset, bytes);
    const std::scoped_lock lock(progress_mutex);
    written += piece.bytes;
    if (options.progress) options.progress(written, total);
  });
  return destination.finish();
}

}  // namespace headway::synth
