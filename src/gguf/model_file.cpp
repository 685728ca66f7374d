#include "gguf/model_file.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "gguf/header.h"

namespace headway::gguf {
namespace {

void require_shard(const ShardName& name, int index) {
  const std::filesystem::path path = name.path_of(index);
  std::error_code unreadable;  // left for opening the file to report
  if (!std::filesystem::exists(path, unreadable) && !unreadable) {
    fail("shard {} of {} is missing: there is no file {}", index + 1, name.count, path.string());
  }
}

/// A file that is not marked may stand in for a later shard, as a PLE table published on its own does.
void check_mark(const ShardMark& mark, const ShardName& name, int index) {
  if (mark.is_split() && (mark.index != index || mark.count != name.count)) {
    fail("{} is really shard {} of {}; the files are misnamed or come from different models",
         name.path_of(index).string(), mark.index + 1, mark.count);
  }
}

}  // namespace

ModelFile::ModelFile(const std::filesystem::path& path) {
  const auto name = ShardName::parse(path);
  const bool is_later_shard = name && name->index > 0;
  if (is_later_shard) require_shard(*name, 0);
  metadata_ = add_shard(is_later_shard ? name->path_of(0) : path);

  const ShardMark mark = ShardMark::read(metadata_);
  if (mark.is_split() && name) {
    add_later_shards(*name, mark);
  } else if (mark.is_split()) {
    fail("{} is shard {} of {}, so its name must end in {} for the others to be found", path.string(), mark.index + 1,
         mark.count, ShardName{.count = mark.count}.path_of(mark.index).string());
  } else if (is_later_shard) {
    fail("{} is a whole model, so {} is not one of its shards", this->path().string(), path.string());
  }

  for (const TensorInfo& tensor : tensors_) {
    if (!by_name_.emplace(tensor.name, &tensor).second) {
      fail("{}: tensor {} appears a second time", tensor.file->path().string(), tensor.name);
    }
  }
}

Metadata ModelFile::add_shard(const std::filesystem::path& path) {
  Header header = read_header(*files_.emplace_back(std::make_unique<os::File>(path)));
  std::ranges::move(header.tensors, std::back_inserter(tensors_));
  return std::move(header.metadata);
}

void ModelFile::add_later_shards(const ShardName& name, const ShardMark& first) {
  check_mark(first, name, 0);
  for (int index = 1; index < name.count; ++index) {
    require_shard(name, index);
    check_mark(ShardMark::read(add_shard(name.path_of(index))), name, index);
  }
  if (first.total_tensors && !std::cmp_equal(*first.total_tensors, tensors_.size())) {
    fail("{} expects {} tensors, but the shards hold {}; they come from different models or releases", path().string(),
         *first.total_tensors, tensors_.size());
  }
}

const TensorInfo* ModelFile::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::uint64_t ModelFile::total_bytes() const {
  std::uint64_t total = 0;
  for (const TensorInfo& tensor : tensors_) total += tensor.bytes;
  return total;
}

std::uint64_t ModelFile::total_parameters() const {
  std::uint64_t total = 0;
  for (const TensorInfo& tensor : tensors_) total += tensor.values();
  return total;
}

}  // namespace headway::gguf
