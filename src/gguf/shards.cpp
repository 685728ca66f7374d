#include "gguf/shards.h"

#include <fmt/core.h>

#include <charconv>

namespace headway::gguf {

std::optional<ShardName> ShardName::parse(const std::filesystem::path& path) {
  constexpr std::string_view kPattern = "-00001-of-00002";
  constexpr int kDigits = 5;
  const std::string base = std::filesystem::path(path).replace_extension().string();
  if (base.size() < kPattern.size()) return std::nullopt;
  ShardName name{.stem = base.substr(0, base.size() - kPattern.size()), .extension = path.extension().string()};
  const char* first = &base[name.stem.size() + 1];
  const char* second = &base[base.size() - kDigits];
  std::from_chars(first, first + kDigits, name.index);
  std::from_chars(second, second + kDigits, name.count);
  --name.index;
  const bool matches = name.index >= 0 && name.index < name.count && name.path_of(name.index) == path;
  return matches ? std::optional(name) : std::nullopt;
}

std::filesystem::path ShardName::path_of(int shard) const {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, shard + 1, count, extension);
}

ShardMark ShardMark::read(const Metadata& metadata) {
  return {.index = metadata.find<std::uint16_t>("split.no").value_or(0),
          .count = metadata.find<std::uint16_t>("split.count").value_or(0),
          .total_tensors = metadata.find<int>("split.tensors.count")};
}

void ShardMark::write(Metadata& metadata) const {
  metadata.set<std::uint16_t>("split.no", index);
  metadata.set<std::uint16_t>("split.count", count);
  if (total_tensors) metadata.set("split.tensors.count", *total_tensors);
}

}  // namespace headway::gguf
