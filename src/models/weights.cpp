#include "models/weights.h"

#include <algorithm>
#include <utility>

#include "base/parallel.h"
#include "os/limits.h"

namespace headway::models {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kOpAlignment = 16;

std::vector<float> decode(const gguf::TensorInfo& tensor) {
  std::vector<std::byte> stored(tensor.bytes);
  tensor.file->read(tensor.offset, stored);
  std::vector<float> values(tensor.values());
  quant::decode(tensor.format(), stored.data(), values);
  return values;
}

}  // namespace

Weights::Weights(const gguf::ModelFile& file, const std::vector<TensorSpec>& specs, ops::Device& device, LoadMode mode,
                 bool pin_experts)
    : file_(file), device_(device), mode_(mode) {
  for (const TensorSpec& spec : specs) {
    if (spec.use == TensorUse::table) continue;
    const gguf::TensorInfo* tensor = file.find(spec.name);
    Place place{tensor, spec.use == TensorUse::floats};
    if (pin_experts && spec.use == TensorUse::experts) {
      place.pinned = true;
      place.offset = std::exchange(pinned_bytes_, pinned_bytes_ + round_up<size_t>(tensor->bytes, kAlignment));
    } else if (device.is_host() && mode != LoadMode::none && !place.decoded && tensor->offset % kOpAlignment == 0) {
      mapped_bytes_ += tensor->bytes;
    } else {
      place.offset = copied_bytes_;
      copied_bytes_ += round_up<size_t>(place.decoded ? tensor->values() * sizeof(float) : tensor->bytes, kAlignment);
    }
    file_bytes_ += tensor->bytes;
    places_.emplace(spec.name, place);
  }
}

void Weights::load(int threads, LoadMeter& meter) {
  struct Part {
    const Place* place;
    size_t first;
    size_t bytes;
  };
  std::vector<Part> parts;
  copies_ = device_.allocate(copied_bytes_);
  if (pinned_bytes_ > 0) in_ram_.emplace(pinned_bytes_);
  // Reading ahead what does not fit would only push out what was read before.
  const bool read_ahead = mapped_bytes_ < os::available_memory();
  for (auto& [name, place] : places_) {
    if (!place.offset) map(place);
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
    if (place->offset) {
      copy(*place, first, bytes);
    } else if (read_ahead) {
      os::advise_needed({place->data + first, bytes});
    }
    meter.add(bytes);
  });

  // Pinning pages that are already there is many times quicker than having it fault them in.
  if (in_ram_) pinned_ = device_.pin(in_ram_->bytes());
  for (auto& [name, place] : places_) {
    if (place.offset) place.data = (place.pinned ? pinned_ : copies_).get() + *place.offset;
  }
}

void Weights::map(Place& place) {
  const os::Mapping& mapping = mappings_.emplace_back(*place.tensor->file, place.tensor->offset, place.tensor->bytes);
  if (mode_ == LoadMode::mlock) mapping.lock();
  place.data = mapping.bytes().data();
}

void Weights::copy(const Place& place, size_t first, size_t bytes) const {
  const gguf::TensorInfo& tensor = *place.tensor;
  std::byte* to = (place.pinned ? in_ram_->bytes().data() : copies_.get()) + *place.offset + first;
  if (place.decoded) {
    const std::vector<float> values = decode(tensor);
    device_.upload(to, std::as_bytes(std::span(values)));
  } else if (device_.is_host() || place.pinned) {
    tensor.file->read(tensor.offset + first, {to, bytes});
    tensor.file->drop_from_cache(tensor.offset + first, bytes);  // or RAM would hold the weights twice
  } else {
    const auto passing = std::make_unique_for_overwrite<std::byte[]>(bytes);
    tensor.file->read(tensor.offset + first, {passing.get(), bytes});
    device_.upload(to, {passing.get(), bytes});
  }
}

bool Weights::has(const std::string& name, bool /*usual*/) const { return file_.find(name) != nullptr; }

TensorSource::Stored Weights::get(const TensorSpec& spec) {
  if (spec.use == TensorUse::table) return {nullptr, file_.find(spec.name)->format()};
  const Place& place = places_.at(spec.name);
  return {place.data, place.decoded ? quant::Format::f32 : place.tensor->format()};
}

std::vector<float> Weights::read(const TensorSpec& spec) { return decode(*file_.find(spec.name)); }

}  // namespace headway::models
