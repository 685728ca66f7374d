#pragma once

// How the files of a split model are named and marked.

#include <filesystem>
#include <optional>
#include <string>

#include "gguf/metadata.h"

namespace headway::gguf {

/// A path of the form `<stem>-00002-of-00004<extension>`.
struct ShardName {
  std::string stem;
  int index = 0;  // from 0
  int count = 0;
  std::string extension = ".gguf";

  static std::optional<ShardName> parse(const std::filesystem::path& path);
  [[nodiscard]] std::filesystem::path path_of(int shard) const;
};

/// The `split.*` keys. In a file that stands alone the count is 0 or 1, and the rest means nothing.
struct ShardMark {
  int index = 0;
  int count = 0;
  std::optional<int> total_tensors;

  static ShardMark read(const Metadata& metadata);
  void write(Metadata& metadata) const;
  [[nodiscard]] bool is_split() const { return count > 1; }
};

}  // namespace headway::gguf
