#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/writer.h"
#include "synth/layout.h"
#include "synth/synth.h"

namespace headway::synth {

/// A model's files while they are written. Unless `finish` is called, none is left behind.
class Destination {
 public:
  /// Writes the headers. Fails if a file exists or space is short.
  Destination(const Options& options, const gguf::Metadata& metadata, std::span<const Shard> shards);

  [[nodiscard]] const gguf::Writer& writer(size_t shard) const { return *files_[shard].writer; }

  /// Gives the files their names, and returns the first one's.
  std::filesystem::path finish();

 private:
  struct ShardFile {
    std::filesystem::path path;                      // beside the other shards
    std::optional<std::filesystem::path> elsewhere;  // where `path` is to lead, if it is only a link
    std::unique_ptr<gguf::Writer> writer;

    [[nodiscard]] std::filesystem::path real_path() const { return elsewhere.value_or(path); }
  };

  void check_space() const;

  std::vector<ShardFile> files_;
};

}  // namespace headway::synth
