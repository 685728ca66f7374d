#include "synth/destination.h"

#include <cstdint>
#include <map>

#include "base/error.h"
#include "gguf/shards.h"
#include "os/file.h"

namespace headway::synth {

namespace fs = std::filesystem;

Destination::Destination(const Options& options, const gguf::Metadata& metadata, std::span<const Shard> shards)
    : files_(shards.size()) {
  os::make_folder(options.folder);
  const gguf::ShardName name{.stem = options.folder / options.preset, .count = static_cast<int>(shards.size())};
  int total_tensors = 0;
  for (int index = 0; index < name.count; ++index) {
    files_[index].path = name.count == 1 ? fs::path(name.stem + name.extension) : name.path_of(index);
    os::require_absent(files_[index].path);
    total_tensors += static_cast<int>(shards[index].size());
  }
  if (options.table_folder) {
    os::make_folder(*options.table_folder);
    if (!fs::equivalent(*options.table_folder, options.folder)) {
      files_.back().elsewhere = fs::canonical(*options.table_folder) / files_.back().path.filename();
    }
  }
  for (int index = 0; index < name.count; ++index) {
    gguf::Metadata keys = index == 0 ? metadata : gguf::Metadata();
    if (name.count > 1) gguf::ShardMark{index, name.count, total_tensors}.write(keys);
    std::vector<gguf::NewTensor> tensors;
    for (const Tensor& tensor : shards[index]) tensors.push_back(tensor.stored);
    files_[index].writer = std::make_unique<gguf::Writer>(files_[index].real_path(), keys, tensors);
  }
  check_space();
}

void Destination::check_space() const {
  std::map<std::uint64_t, std::uint64_t> needed;  // by file system
  for (const ShardFile& file : files_)
    needed[os::file_system_of(file.real_path().parent_path())] += file.writer->size();
  for (const ShardFile& file : files_) {
    const fs::path folder = file.real_path().parent_path();
    const auto wanted = static_cast<double>(needed[os::file_system_of(folder)]);
    const auto free = static_cast<double>(fs::space(folder).available);
    if (wanted > free) {
      fail("the model needs {:.2f} GB in {}, where {:.2f} GB are free; choose fewer layers or another folder",
           wanted / 1e9, folder.string(), free / 1e9);
    }
  }
}

fs::path Destination::finish() {
  // The first shard comes last, so that it exists only if the whole model does.
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    file->writer->finish();
    if (file->elsewhere) fs::create_symlink(*file->elsewhere, file->path);
  }
  return files_.front().path;
}

}  // namespace headway::synth
