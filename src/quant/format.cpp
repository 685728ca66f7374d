#include "quant/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "quant/plain_lanes.h"

namespace headway::quant {
namespace {

constexpr std::array kFormats{Format::f32,  Format::f16,  Format::bf16, Format::q4_0, Format::q5_0,  Format::q5_1,
                              Format::q8_0, Format::q4_k, Format::q5_k, Format::q6_k, Format::iq4_nl};

struct KnownType {
  std::uint32_t id;
  std::string_view name;
  BlockSize block;
};

template <class Block>
constexpr KnownType supported(std::string_view name) {
  return {static_cast<std::uint32_t>(Block::kFormat), name, {Block::kValues, Block::kBytes}};
}

constexpr auto kKnownTypes = std::to_array<KnownType>({
    supported<F32>("F32"),     supported<F16>("F16"),      supported<BF16>("BF16"),     supported<Q4_0>("Q4_0"),
    supported<Q5_0>("Q5_0"),   supported<Q5_1>("Q5_1"),    supported<Q8_0>("Q8_0"),     supported<Q4_K>("Q4_K"),
    supported<Q5_K>("Q5_K"),   supported<Q6_K>("Q6_K"),    supported<IQ4_NL>("IQ4_NL"), {3, "Q4_1", {32, 20}},
    {10, "Q2_K", {256, 84}},   {11, "Q3_K", {256, 110}},   {15, "Q8_K", {256, 292}},    {16, "IQ2_XXS", {256, 66}},
    {17, "IQ2_XS", {256, 74}}, {18, "IQ3_XXS", {256, 98}}, {19, "IQ1_S", {256, 50}},    {21, "IQ3_S", {256, 110}},
    {22, "IQ2_S", {256, 82}},  {23, "IQ4_XS", {256, 136}}, {24, "I8", {1, 1}},          {25, "I16", {1, 2}},
    {26, "I32", {1, 4}},       {27, "I64", {1, 8}},        {28, "F64", {1, 8}},         {29, "IQ1_M", {256, 56}},
    {34, "TQ1_0", {256, 54}},  {35, "TQ2_0", {256, 66}},   {39, "MXFP4", {32, 17}},     {40, "NVFP4", {64, 36}},
    {41, "Q1_0", {128, 18}},   {42, "Q2_0", {64, 18}},
});

const KnownType* find_type(std::uint32_t id) {
  const auto* found = std::ranges::find(kKnownTypes, id, &KnownType::id);
  return found == kKnownTypes.end() ? nullptr : found;
}

template <class Block>
void decode_as(const std::uint8_t* data, std::span<float> out) {
  if constexpr (Block::kIsFloat) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = PlainLanes::float_at<Block>(data, i);
  } else {
    for (size_t first = 0; first < out.size(); first += kGroup) {
      const std::uint8_t* block = data + first / Block::kValues * Block::kBytes;
      const auto group = Block::template unpack<PlainLanes>(block, first % Block::kValues / kGroup);
      for (int i = 0; i < kGroup; ++i) {
        const auto code = static_cast<float>(static_cast<std::int8_t>(group.codes[i]));
        out[first + i] = group.scale[i / 16] * code + group.offset;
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
