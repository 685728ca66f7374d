#pragma once

#include <vector>

#include "engine/loaded_model.h"
#include "engine/sequence.h"

namespace headway::engine {

/// Copies sequences between the device and RAM. No pass of the sequence may be in the queue.
class Copier {
 public:
  explicit Copier(const LoadedModel& loaded);

  /// The model must have rings.
  [[nodiscard]] Checkpoint save_rings(const Sequence& sequence) const;
  void restore_rings(const Sequence& sequence, const Checkpoint& checkpoint) const;

  /// The pages of all that is computed. Those that were saved before, and still are, are not copied again.
  [[nodiscard]] std::vector<Blob> save_pages(Sequence& sequence) const;
  /// Restores the pages and the tokens up to the sequence's length, but for pages that it has already.
  void restore_pages(Sequence& sequence, std::span<const Blob> pages) const;

  /// What saving its rings and all its pages would take.
  [[nodiscard]] size_t bytes_of(const Sequence& sequence) const;

 private:
  struct Piece {
    std::byte* on_device;
    std::span<std::byte> in_ram;
  };

  [[nodiscard]] std::vector<std::span<std::byte>> ring_parts(const Sequence& sequence) const;
  [[nodiscard]] std::vector<std::span<std::byte>> page_parts(const Sequence& sequence, int page) const;
  static void pair_up(std::span<const std::span<std::byte>> parts, const Blob& blob, std::vector<Piece>& pieces);
  void save(std::span<const Piece> pieces) const;
  void restore(std::span<const Piece> pieces) const;

  const LoadedModel& loaded_;
  const models::Model& model_;
  ops::Device& device_;
  int threads_;
};

}  // namespace headway::engine
