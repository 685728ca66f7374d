#include "gguf/writer.h"

#include <functional>
#include <numeric>

#include "base/error.h"
#include "base/portable.h"
#include "gguf/header.h"

namespace headway::gguf {
namespace {

void append_entry(std::string& header, std::string_view key, const Value& value) {
  append(header, key);
  if (value.is_array) append(header, static_cast<std::uint32_t>(ValueType::array));
  append(header, static_cast<std::uint32_t>(value.type));
  if (value.is_array) append<std::uint64_t>(header, value.count);
  header += value.encoded;
}

void append_entry(std::string& header, const NewTensor& tensor, std::uint64_t offset) {
  append(header, tensor.name);
  append<std::uint32_t>(header, tensor.shape.size());
  for (const std::int64_t length : tensor.shape) append(header, length);
  append(header, static_cast<std::uint32_t>(tensor.format));
  append(header, offset);
}

}  // namespace

std::uint64_t NewTensor::bytes() const {
  if (shape.at(0) % quant::block_values(format) != 0) {
    fail("tensor {} has rows of {} values, which {} cannot store", name, shape[0], quant::name(format));
  }
  return quant::bytes_for(format, std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
}

Writer::Writer(const std::filesystem::path& path, const Metadata& metadata, std::span<const NewTensor> tensors)
    : file_(path) {
  const std::uint64_t alignment = alignment_of(metadata);
  std::string header(kMagic);
  append(header, kVersion);
  append<std::uint64_t>(header, tensors.size());
  append<std::uint64_t>(header, metadata.values().size());
  for (const auto& [key, value] : metadata.values()) append_entry(header, key, value);
  for (const NewTensor& tensor : tensors) {
    append_entry(header, tensor, size_);
    places_.push_back({size_, tensor.bytes()});
    size_ += round_up(tensor.bytes(), alignment);
  }
  header.resize(round_up(header.size(), alignment));
  for (Place& place : places_) place.offset += header.size();
  size_ += header.size();
  file_.write(0, std::as_bytes(std::span(header)));
}

void Writer::write(size_t tensor, std::uint64_t offset, std::span<const std::byte> bytes) const {
  const Place& place = places_.at(tensor);
  if (offset > place.bytes || bytes.size() > place.bytes - offset) {
    fail("{} bytes at {} do not fit a tensor of {}", bytes.size(), offset, place.bytes);
  }
  file_.write(place.offset + offset, bytes);
}

void Writer::finish() {
  if (!places_.empty()) {
    const std::uint64_t end = places_.back().offset + places_.back().bytes;
    file_.write(end, std::vector<std::byte>(size_ - end));
  }
  file_.publish();
}

}  // namespace headway::gguf
