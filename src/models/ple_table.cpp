#include "models/ple_table.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/portable.h"
#include "os/limits.h"

namespace headway::models {
namespace {

constexpr std::uint64_t kLazyAboveBytes = std::uint64_t{4} << 30;
constexpr size_t kPartBytes = size_t{4} << 20;

}  // namespace

PleTable::PleTable(const gguf::TensorInfo& tensor, LoadMode load_mode, LazyMode lazy_mode, bool prefetch, int threads) {
  const size_t row_bytes = quant::bytes_for(tensor.format(), tensor.shape.front());
  if (lazy_mode == LazyMode::on || (lazy_mode == LazyMode::automatic && tensor.bytes > kLazyAboveBytes)) {
    table_ = std::make_unique<tables::Table>(*tensor.file, tensor.offset, tensor.bytes, row_bytes, prefetch);
    return;
  }
  if (load_mode != LoadMode::mmap && tensor.bytes > os::available_memory()) {
    fail("the PLE table ({} MiB) does not fit in the free RAM ({} MiB); use --lazy-mode on", tensor.bytes >> 20,
         os::available_memory() >> 20);
  }

  const std::span<const std::byte> bytes = load_mode == LoadMode::none
                                               ? copy_.emplace(tensor.bytes).bytes().first(tensor.bytes)
                                               : mapping_.emplace(*tensor.file, tensor.offset, tensor.bytes).bytes();
  parallel_for(ceil_div(bytes.size(), kPartBytes), threads, [&](size_t part) {
    const size_t first = part * kPartBytes;
    const size_t size = std::min(kPartBytes, bytes.size() - first);
    if (copy_) {
      tensor.file->read(tensor.offset + first, copy_->bytes().subspan(first, size));
      tensor.file->drop_from_cache(tensor.offset + first, size);
    } else {
      os::advise_needed(bytes.subspan(first, size));
    }
  });
  if (mapping_ && load_mode == LoadMode::mlock) mapping_->lock();
  table_ = std::make_unique<tables::Table>(bytes, row_bytes);
}

}  // namespace headway::models
