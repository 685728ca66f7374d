#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "experts/crew.h"
#include "experts/layout.h"

namespace headway::experts {

struct HostOptions {
  int threads = 1;
  /// The share of the misses' bytes that the CPU multiplies, which goes up to all of gate and up. By default it is
  /// measured.
  std::optional<double> share;
  bool may_be_on_disk = false;
};

/// The device's address for weights that the host has at this one, or null if they are not pinned.
using Reach = std::function<const std::byte*(const std::byte*)>;

/// Routed experts that stay on the host, behind a cache on the device.
class Cache {
 public:
  /// Takes the device's memory, so that a lack of it shows before the weights are loaded.
  Cache(ops::Device& device, Layout layout);

  /// Takes over the weights of `layers`, which have the host's addresses.
  void open(std::span<const ops::Experts> layers, const Reach& reach, const HostOptions& options);

  /// The two ops that do what `op` would, which is layer number `layer` of those, in any memory of its own.
  [[nodiscard]] std::pair<ops::LoadExperts, ops::Experts> bind(int layer, const ops::Experts& op) const;
  /// What does the work of one of the head's ops while the model is the tenant. It reads on the host what has moved
  /// there and, without slots, its experts too: where they lie, or in its refuge if they are not pinned.
  [[nodiscard]] std::vector<ops::Op> bind_cramped(ops::Op op) const;

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int staged_layers() const;
  /// Whether the CPU takes part in any misses. If so, a prefill pass must be preceded by `drain`.
  [[nodiscard]] bool shares_misses() const;
  /// Safe on any thread.
  [[nodiscard]] std::uint64_t host_multiplied_bytes() const;

  /// Says whether passes may be running, for which the host must stand by. That is so at first.
  void set_busy(bool is_busy);
  /// With the device idle, waits until every slot is whole.
  void drain();
  /// The head at first, and for good if the layout has no overlap.
  [[nodiscard]] Tenant tenant() const { return tenant_; }
  /// With the device idle, closes the other side's overlapping slots, whose experts are lost, and opens this one's. The
  /// head's memory moves to the host, or back.
  void let_to(Tenant tenant);
  [[nodiscard]] std::byte* head_memory() const { return at<std::byte>(layout_.offsets().head_memory); }
  /// Where something of the device's lies while the model is the tenant.
  template <class T>
  [[nodiscard]] T* while_cramped(T* place) const {
    const auto offset = reinterpret_cast<std::uintptr_t>(place) - reinterpret_cast<std::uintptr_t>(lent_memory());
    return offset < layout_.lent_bytes() ? reinterpret_cast<T*>(head_memory_on_host_.get() + offset) : place;
  }
  /// With the device idle, forgets all that it holds, as it must after a poisoned step.
  void clear();

 private:
  template <class T>
  [[nodiscard]] T* at(size_t offset) const {
    return reinterpret_cast<T*>(arena_.get() + offset);
  }
  [[nodiscard]] std::byte* lent_memory() const { return at<std::byte>(layout_.offsets().lendable); }
  /// In memory that begins with `homes`: the arena's, or a copy.
  [[nodiscard]] ops::ExpertBooks books_at(std::byte* start) const;
  void book_overlap();
  [[nodiscard]] ops::LoadExperts load_for(int layer, const ops::Experts& op) const;
  [[nodiscard]] ops::HostShare share_for(const ops::Experts& op, bool is_staged) const;
  void open_desk(int width);
  void hire_crew();

  ops::Device& device_;
  Layout layout_;
  ops::Buffer arena_;
  ops::Buffer head_memory_on_host_;  // pinned; null if that is never lent
  ops::Buffer heads_refuge_;         // pinned slots for a cramped head whose experts are not; otherwise null
  Tenant tenant_ = Tenant::head;
  HostOptions options_;
  std::vector<ops::Buffer> desk_memory_;
  std::vector<ops::LoadExperts> loads_;
  std::vector<ops::LoadExperts> host_loads_;  // the same, with the host's addresses
  mutable std::mutex mutex_;                  // guards a change of crew
  std::uint64_t multiplied_before_ = 0;       // by earlier crews
  std::unique_ptr<Crew> crew_;                // null if the device needs none
};

}  // namespace headway::experts
