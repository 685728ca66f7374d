#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/builder.h"
#include "models/load_mode.h"
#include "models/load_progress.h"
#include "ops/device.h"
#include "os/memory.h"

namespace headway::models {

struct Placement {
  bool on_host = false;  // whether the device is the CPU
  LoadMode mode = LoadMode::mmap;
  /// Set if the routed experts stay on the host, for a cache. Up to so many bytes of them are pinned, and the rest go
  /// by the load mode.
  std::optional<size_t> pinned_expert_bytes;
};

/// Where the weights go, in bytes.
struct WeightSizes {
  size_t on_device = 0;
  size_t lendable = 0;  // on the device too, in an expert cache's memory: those that only drafts read
  size_t in_ram = 0;    // besides those
  size_t pinned = 0;    // of `in_ram`
  size_t mapped = 0;
  size_t experts = 0;  // wherever they lie
  size_t in_file = 0;  // all of them
};

/// Every tensor but the PLE table.
class Weights final : public TensorSource {
 public:
  /// Decides where each tensor goes, and loads nothing yet.
  Weights(Files files, const std::vector<TensorSpec>& specs, Placement placement);

  [[nodiscard]] const WeightSizes& sizes() const { return sizes_; }

  /// What cannot be pinned stays in ordinary RAM, with a warning. The device must outlive the weights, as must the
  /// room for those that are `lendable`.
  void load(ops::Device& device, std::byte* lendable, int threads, LoadMeter& meter);

  /// The device's address for one in an expert tensor that stays on the host, or null if that is not pinned.
  [[nodiscard]] const std::byte* reach(const std::byte* address) const;

  [[nodiscard]] bool has(const std::string& name, bool usual) const override;
  Stored get(const TensorSpec& spec) override;
  std::vector<float> read(const TensorSpec& spec) override;

 private:
  enum class Home : std::uint8_t { device, lendable, shared, pinned, ram, file };

  struct Place {
    const gguf::TensorInfo* tensor;
    bool decoded;  // to F32
    Home home;
    size_t offset = 0;  // in its home
    std::byte* copy = nullptr;
    const std::byte* data = nullptr;
  };

  struct Pin {
    std::span<std::byte> memory;
    ops::Buffer view;  // the device's
  };

  [[nodiscard]] Home home_for(const TensorSpec& spec, const gguf::TensorInfo& tensor) const;
  [[nodiscard]] bool is_in_ram(const Place& place) const {
    return placement_.on_host || (place.home != Home::device && place.home != Home::lendable);
  }
  void make_room(ops::Device& device, std::byte* lendable, Place& place);
  void copy(ops::Device& device, const Place& place, size_t first, size_t bytes) const;
  void pin(ops::Device& device);

  Files files_;
  Placement placement_;
  std::map<std::string, Place, std::less<>> places_;
  WeightSizes sizes_;
  size_t ram_used_ = 0;
  ops::Buffer on_device_;
  ops::Buffer shared_;
  std::optional<os::HugeMemory> in_ram_;
  std::vector<Pin> pins_;
  std::vector<os::Mapping> mappings_;
};

}  // namespace headway::models
