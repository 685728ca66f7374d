#pragma once

// llama-server's ways to write an order of samplers. Each reader fails with words that go on from a setting's name.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/host_sampler.h"

namespace headway::chat {

using SamplerOrder = std::vector<engine::SamplerKind>;

inline constexpr size_t kMaxSamplers = 32;

SamplerOrder order_from_names(std::span<const std::string> names);
/// Such as "top_k;temperature".
SamplerOrder order_from_list(std::string_view list);
/// Such as "kt".
SamplerOrder order_from_letters(std::string_view letters);

std::string_view name_of(engine::SamplerKind kind);

}  // namespace headway::chat
