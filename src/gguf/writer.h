#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "gguf/metadata.h"
#include "os/file.h"
#include "quant/format.h"

namespace headway::gguf {

struct NewTensor {
  std::string name;
  std::vector<std::int64_t> shape;  // fastest dimension first
  quant::Format format = quant::Format::f32;

  /// Fails if a row is not a whole number of blocks.
  [[nodiscard]] std::uint64_t bytes() const;
};

/// Writes one GGUF file: the header at once, the tensors' bytes in any order. The file gets its name in `finish`.
class Writer {
 public:
  /// Fails if `path` exists.
  Writer(const std::filesystem::path& path, const Metadata& metadata, std::span<const NewTensor> tensors);

  /// Of the finished file.
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// Puts `bytes` at `offset` within tensor number `tensor`. Safe on any number of threads.
  void write(size_t tensor, std::uint64_t offset, std::span<const std::byte> bytes) const;

  void finish();

 private:
  struct Place {
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  os::OutputFile file_;
  std::vector<Place> places_;
  std::uint64_t size_ = 0;
};

}  // namespace headway::gguf
