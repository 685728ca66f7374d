#include "models/weights.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "os/limits.h"

namespace headway::models {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kOpAlignment = 16;
/// What is given back when pinning fails, for the buffers through which passes are handed over.
constexpr size_t kPinnedReserveBytes = size_t{1} << 30;

std::vector<float> decode(const gguf::TensorInfo& tensor) {
  std::vector<std::byte> stored(tensor.bytes);
  tensor.file->read(tensor.offset, stored);
  std::vector<float> values(tensor.values());
  quant::decode(tensor.format(), stored.data(), values);
  return values;
}

}  // namespace

Weights::Weights(Files files, const std::vector<TensorSpec>& specs, Placement placement)
    : files_(std::move(files)), placement_(placement) {
  for (const TensorSpec& spec : specs) {
    if (spec.use == TensorUse::table) continue;
    const gguf::TensorInfo& tensor = *files_.find(spec.name);
    Place place{&tensor, spec.use == TensorUse::floats, home_for(spec, tensor)};
    const size_t bytes = place.decoded ? tensor.values() * sizeof(float) : tensor.bytes;
    if (place.home == Home::device) {
      place.offset = std::exchange(sizes_.on_device, sizes_.on_device + round_up(bytes, kAlignment));
    } else if (place.home == Home::lendable) {
      place.offset = std::exchange(sizes_.lendable, sizes_.lendable + round_up(bytes, kAlignment));
    } else if (place.home == Home::file) {
      sizes_.mapped += bytes;
    } else {
      sizes_.in_ram += bytes;
    }
    // Each is pinned on its own, so no two share a page.
    if (place.home == Home::pinned || place.home == Home::ram) {
      place.offset = std::exchange(ram_used_, ram_used_ + round_up(bytes, os::page_size()));
    }
    if (place.home == Home::pinned) sizes_.pinned += bytes;
    if (spec.use == TensorUse::experts) sizes_.experts += bytes;
    sizes_.in_file += tensor.bytes;
    places_.emplace(spec.name, place);
  }
}

Weights::Home Weights::home_for(const TensorSpec& spec, const gguf::TensorInfo& tensor) const {
  const bool can_map =
      placement_.mode != LoadMode::none && spec.use != TensorUse::floats && tensor.offset % kOpAlignment == 0;
  const std::optional<size_t> pinnable = placement_.pinned_expert_bytes;
  if (pinnable && spec.use == TensorUse::experts) {
    if (sizes_.experts + tensor.bytes <= *pinnable) return Home::pinned;
    return can_map ? Home::file : Home::ram;
  }
  if (pinnable && spec.only_drafts) return Home::lendable;
  // A step reads one row of it, so its room is worth more to the cache.
  const bool is_only_looked_up = spec.name == "token_embd.weight" && files_.find("output.weight") != nullptr;
  if (pinnable == SIZE_MAX && is_only_looked_up) return Home::shared;
  return placement_.on_host && can_map ? Home::file : Home::device;
}

void Weights::load(ops::Device& device, std::byte* lendable, int threads, LoadMeter& meter) {
  struct Part {
    const Place* place;
    size_t first;
    size_t bytes;
  };
  std::vector<Part> parts;
  on_device_ = device.allocate(sizes_.on_device);
  if (ram_used_ > 0) in_ram_.emplace(ram_used_);
  // Reading ahead what does not fit would only push out what was read before.
  const size_t free_ram = os::available_memory();
  const bool read_ahead = sizes_.mapped + sizes_.in_ram < free_ram;
  // With room for a second copy, the file's cache makes the next start quick.
  const bool is_ram_short = sizes_.in_file + sizes_.in_ram + (placement_.on_host ? sizes_.on_device : 0) > free_ram;
  for (auto& [name, place] : places_) {
    make_room(device, lendable, place);
    const size_t bytes = place.tensor->bytes;
    const size_t step = place.decoded ? bytes : kLoadPartBytes;
    for (size_t first = 0; first < bytes; first += step)
      parts.push_back({&place, first, std::min(step, bytes - first)});
  }
  // The disk is fastest in the file's own order.
  std::ranges::sort(parts, {}, [](const Part& part) {
    return std::pair(part.place->tensor->file->descriptor(), part.place->tensor->offset + part.first);
  });

  parallel_for(parts.size(), threads, [&](size_t index) {
    const auto& [place, first, bytes] = parts[index];
    if (place->home != Home::file) {
      copy(device, *place, first, bytes);
      if (is_ram_short && is_in_ram(*place)) place->tensor->file->drop_from_cache(place->tensor->offset + first, bytes);
    } else if (read_ahead) {
      os::advise_needed({place->data + first, bytes});
    }
    meter.add(bytes);
  });
  pin(device);  // pages that are already there are pinned many times faster
}

void Weights::make_room(ops::Device& device, std::byte* lendable, Place& place) {
  const gguf::TensorInfo& tensor = *place.tensor;
  if (place.home == Home::file) {
    const os::Mapping& mapping = mappings_.emplace_back(*tensor.file, tensor.offset, tensor.bytes);
    if (placement_.mode == LoadMode::mlock) mapping.lock();
    place.data = mapping.bytes().data();
    return;
  }
  if (place.home == Home::shared) shared_ = device.allocate_shared(tensor.bytes);
  std::byte* const base = place.home == Home::device     ? on_device_.get()
                          : place.home == Home::lendable ? lendable
                          : place.home == Home::shared   ? shared_.get()
                                                         : in_ram_->bytes().data();
  place.data = place.copy = base + place.offset;
}

void Weights::copy(ops::Device& device, const Place& place, size_t first, size_t bytes) const {
  const gguf::TensorInfo& tensor = *place.tensor;
  std::byte* to = place.copy + first;
  if (place.decoded) {
    const std::vector<float> values = decode(tensor);
    device.upload(to, std::as_bytes(std::span(values)));
  } else if (is_in_ram(place)) {
    tensor.file->read(tensor.offset + first, {to, bytes});
  } else {
    const auto passing = std::make_unique_for_overwrite<std::byte[]>(bytes);
    tensor.file->read(tensor.offset + first, {passing.get(), bytes});
    device.upload(to, {passing.get(), bytes});
  }
}

void Weights::pin(ops::Device& device) {
  std::map<size_t, std::span<std::byte>> by_layer;
  for (const auto& [name, place] : places_) {
    if (place.home == Home::pinned) by_layer.emplace(place.offset, std::span(place.copy, place.tensor->bytes));
  }
  size_t pinned = 0;
  try {
    for (const auto& [offset, memory] : by_layer) {
      pins_.push_back({memory, device.pin(memory)});
      pinned += memory.size();
    }
  } catch (const Error& error) {
    for (const size_t most = pinned; !pins_.empty() && pinned + kPinnedReserveBytes > most; pins_.pop_back()) {
      pinned -= pins_.back().memory.size();
    }
    log::warning("only {} of {} MiB of experts are pinned, and the rest will be slower: {}", pinned >> 20,
                 sizes_.pinned >> 20, error.what());
  }
}

const std::byte* Weights::reach(const std::byte* address) const {
  for (const auto& [memory, view] : pins_) {
    if (address >= memory.data() && address < memory.data() + memory.size())
      return view.get() + (address - memory.data());
  }
  return nullptr;
}

bool Weights::has(const std::string& name, bool /*usual*/) const { return files_.find(name) != nullptr; }

TensorSource::Stored Weights::get(const TensorSpec& spec) {
  if (spec.use == TensorUse::table) return {nullptr, files_.find(spec.name)->format()};
  const Place& place = places_.at(spec.name);
  return {place.data, place.decoded ? quant::Format::f32 : place.tensor->format()};
}

std::vector<float> Weights::read(const TensorSpec& spec) { return decode(*files_.find(spec.name)); }

}  // namespace headway::models
