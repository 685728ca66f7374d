#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/shards.h"
#include "gguf/tensor_info.h"
#include "os/file.h"

namespace headway::gguf {

/// The headers of a model in one GGUF file or several shards. It reads no weights, and can be moved but not copied.
class ModelFile {
 public:
  /// `path` is the file, or any of the shards. Fails if a file is missing, malformed or shorter than its tensors.
  explicit ModelFile(const std::filesystem::path& path);

  /// The file, or the first shard.
  [[nodiscard]] const std::filesystem::path& path() const { return files_.front()->path(); }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }

  /// Shard after shard, each in its own order.
  [[nodiscard]] std::span<const TensorInfo> tensors() const { return tensors_; }

  /// Null if there is no such tensor.
  [[nodiscard]] const TensorInfo* find(std::string_view name) const;

  /// Sums over the tensors.
  [[nodiscard]] std::uint64_t total_bytes() const;
  [[nodiscard]] std::uint64_t total_parameters() const;

 private:
  Metadata add_shard(const std::filesystem::path& path);
  void add_later_shards(const ShardName& name, const ShardMark& first);

  std::vector<std::unique_ptr<os::File>> files_;
  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::unordered_map<std::string_view, const TensorInfo*> by_name_;
};

}  // namespace headway::gguf
