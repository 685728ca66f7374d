#include "models/ple_table.h"

#include <algorithm>

#include "base/parallel.h"
#include "base/portable.h"

namespace headway::models {
namespace {

constexpr std::uint64_t kLazyAboveBytes = std::uint64_t{4} << 30;

}  // namespace

PleTable::PleTable(const gguf::TensorInfo& tensor, LoadMode load_mode, LazyMode lazy_mode)
    : tensor_(tensor),
      mode_(load_mode),
      lazy_(lazy_mode == LazyMode::on || (lazy_mode == LazyMode::automatic && tensor.bytes > kLazyAboveBytes)) {}

void PleTable::load(bool prefetch, int threads, LoadMeter& meter) {
  const os::File& file = *tensor_.file;
  const size_t row_bytes = quant::bytes_for(tensor_.format(), tensor_.shape.front());
  if (lazy_) {
    table_.emplace(file, tensor_.offset, tensor_.bytes, row_bytes, prefetch);
    return;
  }

  const std::span<const std::byte> bytes = mode_ == LoadMode::none
                                               ? copy_.emplace(tensor_.bytes).bytes().first(tensor_.bytes)
                                               : mapping_.emplace(file, tensor_.offset, tensor_.bytes).bytes();
  parallel_for(ceil_div(bytes.size(), kLoadPartBytes), threads, [&](size_t part) {
    const size_t first = part * kLoadPartBytes;
    const size_t size = std::min(kLoadPartBytes, bytes.size() - first);
    if (copy_) {
      file.read(tensor_.offset + first, copy_->bytes().subspan(first, size));
      file.drop_from_cache(tensor_.offset + first, size);
    } else {
      os::advise_needed(bytes.subspan(first, size));
    }
    meter.add(size);
  });
  if (mode_ == LoadMode::mlock) mapping_->lock();
  table_.emplace(bytes, row_bytes);
}

}  // namespace headway::models
