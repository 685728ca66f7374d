#include "quant/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "quant/plain_lanes.h"

namespace headway::quant {
namespace {

struct KnownType {
  std::uint32_t id;
  std::string_view name;
  BlockSize block;
};

template <class Block>
constexpr KnownType supported(std::string_view name) {
  return {static_cast<std::uint32_t>(Block::kFormat), name, {Block::kValues, Block::kBytes}};
}

constexpr std::array kSupportedTypes{
    supported<F32>("F32"),       supported<F16>("F16"),       supported<BF16>("BF16"),
    supported<Q8_0>("Q8_0"),     supported<Q5_1>("Q5_1"),     supported<Q5_0>("Q5_0"),
    supported<Q4_1>("Q4_1"),     supported<Q4_0>("Q4_0"),     supported<Q2_0>("Q2_0"),
    supported<Q6_K>("Q6_K"),     supported<Q5_K>("Q5_K"),     supported<Q4_K>("Q4_K"),
    supported<Q3_K>("Q3_K"),     supported<Q2_K>("Q2_K"),     supported<IQ4_NL>("IQ4_NL"),
    supported<IQ4_XS>("IQ4_XS"), supported<IQ3_S>("IQ3_S"),   supported<IQ3_XXS>("IQ3_XXS"),
    supported<IQ2_S>("IQ2_S"),   supported<IQ2_XS>("IQ2_XS"), supported<IQ2_XXS>("IQ2_XXS"),
    supported<IQ1_M>("IQ1_M"),   supported<IQ1_S>("IQ1_S"),
};

constexpr auto kOtherTypes = std::to_array<KnownType>({
    {15, "Q8_K", {256, 292}},
    {24, "I8", {1, 1}},
    {25, "I16", {1, 2}},
    {26, "I32", {1, 4}},
    {27, "I64", {1, 8}},
    {28, "F64", {1, 8}},
    {34, "TQ1_0", {256, 54}},
    {35, "TQ2_0", {256, 66}},
    {39, "MXFP4", {32, 17}},
    {40, "NVFP4", {64, 36}},
    {41, "Q1_0", {128, 18}},
});

constexpr auto kFormats = [] {
  std::array<Format, kSupportedTypes.size()> formats{};
  std::ranges::transform(kSupportedTypes, formats.begin(), [](const KnownType& type) { return Format(type.id); });
  return formats;
}();

const KnownType* find_type(std::uint32_t id) {
  for (const auto types : {std::span<const KnownType>(kSupportedTypes), std::span<const KnownType>(kOtherTypes)}) {
    const auto found = std::ranges::find(types, id, &KnownType::id);
    if (found != types.end()) return &*found;
  }
  return nullptr;
}

template <class Block>
void decode_as(const std::uint8_t* data, std::span<float> out) {
  if constexpr (Block::kIsFloat) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = PlainLanes::float_at<Block>(data, i);
  } else {
    for (size_t first = 0; first < out.size(); first += kGroup) {
      const std::uint8_t* block = data + first / Block::kValues * Block::kBytes;
      const auto group = unpack_in_block<Block, PlainLanes>(block, first % Block::kValues / kGroup);
      for (int i = 0; i < kGroup; ++i) {
        const auto code = static_cast<float>(static_cast<std::int8_t>(group.codes[i]));
        out[first + i] = group.scale[i / 16] * code + group.offset[i / 16];
      }
    }
  }
}

}  // namespace

std::span<const Format> all_formats() { return kFormats; }

std::optional<Format> format_from_id(std::uint32_t id) {
  for (const Format format : kFormats) {
    if (static_cast<std::uint32_t>(format) == id) return format;
  }
  return std::nullopt;
}

std::string type_name(std::uint32_t id) {
  const KnownType* type = find_type(id);
  return type != nullptr ? std::string(type->name) : fmt::format("type {}", id);
}

std::optional<BlockSize> block_size(std::uint32_t id) {
  const KnownType* type = find_type(id);
  return type != nullptr ? std::optional(type->block) : std::nullopt;
}

int block_values(Format format) {
  return with_format(format, []<class Block>(Block) { return Block::kValues; });
}

int block_bytes(Format format) {
  return with_format(format, []<class Block>(Block) { return Block::kBytes; });
}

void decode(Format format, const std::byte* data, std::span<float> out) {
  with_format(format, [&]<class Block>(Block) { decode_as<Block>(reinterpret_cast<const std::uint8_t*>(data), out); });
}

}  // namespace headway::quant
