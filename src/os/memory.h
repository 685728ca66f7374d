#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "os/file.h"

namespace headway::os {

size_t page_size();

struct Unmap {
  size_t bytes = 0;
  void operator()(std::byte* start) const;
};
using Pages = std::unique_ptr<std::byte, Unmap>;

/// A read-only view of a byte range of a file. It may outlive the File.
class Mapping {
 public:
  /// The range need not be aligned. Fails if it is empty or reaches past the file's end.
  Mapping(const File& file, std::uint64_t offset, size_t bytes);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

  /// Reads every page and keeps it in RAM. Fails, naming the limit, if the system does not allow that.
  void lock() const;

  /// Makes a fault read only its own page.
  void advise_random() const;

 private:
  Pages pages_;
  std::span<const std::byte> bytes_;
};

/// Starts reading the pages that hold `bytes`, part of a Mapping, without waiting. False if the system refuses.
bool advise_needed(std::span<const std::byte> bytes);

/// Zeroed memory, on huge pages where the system has them. A page takes RAM once it is touched.
class HugeMemory {
 public:
  explicit HugeMemory(size_t bytes);

  /// Aligned to a huge page.
  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  Pages pages_;
  std::span<std::byte> bytes_;
};

}  // namespace headway::os
