#include "gguf/header.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/portable.h"

namespace headway::gguf {
namespace {

// Each limit is far above what published models need, and bounds what a damaged count can cost.
constexpr std::uint64_t kMaxHeaderBytes = 128 << 20;
constexpr std::uint64_t kMaxEntries = 1 << 16;
constexpr std::uint64_t kMaxArrayElements = 1 << 22;
constexpr std::uint64_t kMaxNameBytes = 1024;
constexpr std::uint64_t kMaxDimensions = 4;
constexpr std::uint64_t kMaxTensorValues = std::uint64_t{1} << 44;

constexpr std::string_view kIncomplete = "it is damaged, or its download did not finish";

/// Reads a file from its start, keeping all that it has read.
class Cursor {
 public:
  explicit Cursor(const os::File& file) : file_(file) {}

  [[nodiscard]] size_t position() const { return position_; }
  [[nodiscard]] std::string_view since(size_t start) const { return {&buffer_[start], position_ - start}; }

  /// The result lasts until the next call.
  std::string_view take(std::uint64_t bytes) {
    if (bytes > buffer_.size() - position_) read_ahead(bytes);
    position_ += bytes;
    return since(position_ - bytes);
  }

  template <class T>
  T number() {
    T value;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  template <class T = std::uint64_t>
  T count(std::string_view things, std::uint64_t limit) {
    const T value = number<T>();
    if (value > limit) fail("its header claims {} {}, and the limit is {}", value, things, limit);
    return value;
  }

 private:
  void read_ahead(std::uint64_t bytes) {
    constexpr std::uint64_t kFirstRead = 4096;
    if (bytes > file_.size() - position_) fail("the file ends inside its header; {}", kIncomplete);
    if (bytes > kMaxHeaderBytes - position_) fail("its header is over the limit of {} MiB", kMaxHeaderBytes >> 20);
    const size_t known = buffer_.size();
    buffer_.resize(std::min({std::max({position_ + bytes, 2 * known, kFirstRead}), file_.size(), kMaxHeaderBytes}));
    file_.read(known, std::as_writable_bytes(std::span(buffer_).subspan(known)));
  }

  const os::File& file_;
  std::string buffer_;
  size_t position_ = 0;
};

void read_signature(Cursor& cursor, std::uint64_t file_size) {
  if (file_size == 0) fail("the file is empty");
  if (file_size < kMagic.size() || cursor.take(kMagic.size()) != kMagic) fail("this is not a GGUF file");
  const auto version = cursor.number<std::uint32_t>();
  if (version == kVersion << 24) fail("big-endian GGUF files are not supported");
  if (version != 2 && version != kVersion) fail("GGUF version {} is not supported, only versions 2 and 3", version);
}

/// Names end up in messages, so they must not hold anything that a terminal would obey.
std::string read_name(Cursor& cursor) {
  const std::string_view name = cursor.take(cursor.count("bytes in a name", kMaxNameBytes));
  if (name.empty() || std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    fail("its header has the invalid name {:?}; {}", name, kIncomplete);
  }
  return std::string(name);
}

ValueType read_type(Cursor& cursor, std::string_view key) {
  const auto id = cursor.number<std::uint32_t>();
  if (id > static_cast<std::uint32_t>(ValueType::f64)) fail("the key {} has the unknown value type {}", key, id);
  return static_cast<ValueType>(id);
}

Value read_value(Cursor& cursor, std::string_view key) {
  Value value{.type = read_type(cursor, key), .count = 1};
  if (value.type == ValueType::array) {
    value.is_array = true;
    value.type = read_type(cursor, key);
    if (value.type == ValueType::array) fail("the key {} holds arrays within an array, which are not supported", key);
    value.count = cursor.count(fmt::format("elements in {}", key), kMaxArrayElements);
  }
  const size_t start = cursor.position();
  if (value.type == ValueType::string) {
    for (size_t i = 0; i < value.count; ++i) cursor.take(cursor.number<std::uint64_t>());
  } else {
    cursor.take(value.count * fixed_bytes(value.type));
  }
  value.encoded = cursor.since(start);
  return value;
}

Metadata read_metadata(Cursor& cursor, std::uint64_t count) {
  Metadata::Values values;
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::string key = read_name(cursor);
    if (!values.emplace(key, read_value(cursor, key)).second) fail("the key {} appears twice", key);
  }
  return Metadata(std::move(values));
}

/// The offset is still relative to the start of the data.
TensorInfo read_tensor(Cursor& cursor) {
  TensorInfo tensor{.name = read_name(cursor)};
  const auto dimensions = cursor.count<std::uint32_t>("dimensions in tensor " + tensor.name, kMaxDimensions);
  for (std::uint32_t i = 0; i < dimensions; ++i) {
    const auto length = cursor.number<std::uint64_t>();
    if (length == 0 || length > kMaxTensorValues / tensor.values()) {
      fail("tensor {} has the impossible dimension {}", tensor.name, length);
    }
    tensor.shape.push_back(static_cast<std::int64_t>(length));
  }
  if (tensor.shape.empty()) tensor.shape = {1};
  tensor.type_id = cursor.number<std::uint32_t>();
  tensor.offset = cursor.number<std::uint64_t>();
  if (const auto block = quant::block_size(tensor.type_id)) {
    if (tensor.shape[0] % block->values != 0) {
      fail("tensor {} has rows of {} values, but {} has blocks of {}", tensor.name, tensor.shape[0],
           quant::type_name(tensor.type_id), block->values);
    }
    tensor.bytes = tensor.values() / block->values * block->bytes;
  }
  return tensor;
}

void locate_tensors(Header& header, std::uint64_t header_bytes, const os::File& file) {
  constexpr std::uint64_t kMaxOffset = std::uint64_t{1} << 56;
  const std::uint64_t alignment = alignment_of(header.metadata);
  std::vector<const TensorInfo*> by_offset;
  for (TensorInfo& tensor : header.tensors) {
    if (tensor.offset % alignment != 0 || tensor.offset > kMaxOffset) {
      fail("tensor {} has the impossible offset {}", tensor.name, tensor.offset);
    }
    tensor.file = &file;
    tensor.offset += round_up(header_bytes, alignment);
    by_offset.push_back(&tensor);
  }
  std::ranges::sort(by_offset, {}, &TensorInfo::offset);
  std::uint64_t end = 0;
  for (const TensorInfo* tensor : by_offset) {
    if (tensor->offset < end) fail("tensor {} overlaps another", tensor->name);
    end = tensor->offset + tensor->bytes;
  }
  if (end > file.size()) fail("the file has {} bytes, but its tensors need {}; {}", file.size(), end, kIncomplete);
}

}  // namespace

Header read_header(const os::File& file) {
  try {
    Cursor cursor(file);
    read_signature(cursor, file.size());
    const auto tensors = cursor.count("tensors", kMaxEntries);
    const auto keys = cursor.count("keys", kMaxEntries);
    Header header{.metadata = read_metadata(cursor, keys)};
    for (std::uint64_t i = 0; i < tensors; ++i) header.tensors.push_back(read_tensor(cursor));
    locate_tensors(header, cursor.position(), file);
    return header;
  } catch (const Error& error) {
    fail("{}: {}", file.path().string(), error.what());
  }
}

std::uint64_t alignment_of(const Metadata& metadata) {
  const auto alignment = metadata.find<std::uint32_t>("general.alignment").value_or(32);
  if (!std::has_single_bit(alignment)) fail("general.alignment is {}, which is not a power of two", alignment);
  return alignment;
}

}  // namespace headway::gguf
