#include "chat/recommended_sampling.h"

#include "base/error.h"
#include "base/log.h"
#include "chat/sampler_order.h"
#include "gguf/metadata.h"

namespace headway::chat {
namespace {

constexpr std::string_view kPrefix = "general.sampling.";

SamplingChoice read_key(const gguf::Metadata& metadata, std::string_view key) {
  const std::string_view name = key.substr(kPrefix.size());
  const auto number = [&] { return metadata.get<double>(key); };
  if (name == "temp") return {.temperature = number()};
  if (name == "top_k") return {.top_k = metadata.get<int>(key)};
  if (name == "top_p") return {.top_p = number()};
  if (name == "min_p") return {.min_p = number()};
  if (name == "penalty_last_n") return {.repeat_last_n = metadata.get<int>(key)};
  if (name == "penalty_repeat") return {.repeat_penalty = number()};
  if (name == "xtc_probability") return {.xtc_probability = number()};
  if (name == "xtc_threshold") return {.xtc_threshold = number()};
  if (name == "sequence") {
    SamplerOrder order = order_from_list(metadata.get<std::string_view>(key));
    return order.empty() ? SamplingChoice{} : SamplingChoice{.samplers = std::move(order)};
  }
  const bool is_idle = name == "mirostat_tau" || name == "mirostat_eta" || (name == "mirostat" && number() == 0);
  if (!is_idle) fail("it is not supported");
  return {};
}

}  // namespace

SamplingChoice recommended_sampling(const gguf::Metadata& metadata) {
  SamplingChoice all;
  for (const auto& [key, value] : metadata.values()) {
    if (!key.starts_with(kPrefix)) continue;
    try {
      const SamplingChoice one = read_key(metadata, key);
      static_cast<void>(one.resolve());  // checks the range
      all = one.over(all);
    } catch (const Error& error) {
      log::warning("ignoring the model file's {}: {}", key, error.what());
    }
  }
  return all;
}

}  // namespace headway::chat
