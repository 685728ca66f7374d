#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "gguf/model_file.h"
#include "models/builder.h"
#include "models/load_mode.h"
#include "models/load_progress.h"
#include "ops/device.h"
#include "os/memory.h"

namespace headway::models {

/// Every tensor but the PLE table, where the device can read it.
class Weights final : public TensorSource {
 public:
  /// Decides where each tensor goes, and loads nothing yet. With `pin_experts`, routed experts go to RAM, for a cache.
  Weights(const gguf::ModelFile& file, const std::vector<TensorSpec>& specs, ops::Device& device, LoadMode mode,
          bool pin_experts = false);

  /// Bytes that are copied to the device's memory, and bytes that it reads from the mapped file.
  [[nodiscard]] size_t copied_bytes() const { return copied_bytes_; }
  [[nodiscard]] size_t mapped_bytes() const { return mapped_bytes_; }
  /// Device memory that the system cannot take back.
  [[nodiscard]] size_t held_bytes() const { return copied_bytes_ + (mode_ == LoadMode::mlock ? mapped_bytes_ : 0); }
  [[nodiscard]] size_t pinned_bytes() const { return pinned_bytes_; }
  /// What the tensors take in the file.
  [[nodiscard]] size_t file_bytes() const { return file_bytes_; }

  void load(int threads, LoadMeter& meter);

  [[nodiscard]] bool has(const std::string& name, bool usual) const override;
  Stored get(const TensorSpec& spec) override;
  std::vector<float> read(const TensorSpec& spec) override;

 private:
  struct Place {
    const gguf::TensorInfo* tensor;
    bool decoded;                  // to F32
    std::optional<size_t> offset;  // in `copies_` or `in_ram_`, unless the tensor is mapped
    bool pinned = false;
    const std::byte* data = nullptr;
  };

  void map(Place& place);
  void copy(const Place& place, size_t first, size_t bytes) const;

  const gguf::ModelFile& file_;
  ops::Device& device_;
  LoadMode mode_;
  std::map<std::string, Place, std::less<>> places_;
  size_t copied_bytes_ = 0;
  size_t mapped_bytes_ = 0;
  size_t pinned_bytes_ = 0;
  size_t file_bytes_ = 0;
  ops::Buffer copies_;
  std::optional<os::HugeMemory> in_ram_;
  ops::Buffer pinned_;  // the device's view of that
  std::vector<os::Mapping> mappings_;
};

}  // namespace headway::models
