#include "server/unsupported_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace headway::server {
namespace {

struct Unsupported {
  std::string_view name;
  std::array<std::string_view, 2> neutral;  // as JSON; none, one or two
};

constexpr auto kUnsupported = std::to_array<Unsupported>({
    // Samplers
    {"repetition_penalty", {"1"}},
    {"tfs_z", {"1"}},
    {"top_a", {"0"}},
    {"mirostat", {"0"}},
    {"dynatemp_range", {"0"}},
    {"adaptive_target", {"-1"}},
    {"min_keep", {"0", "1"}},
    // Tools and constraints
    {"tools", {"[]"}},
    {"functions", {"[]"}},
    {"tool_choice", {R"("none")", R"("auto")"}},
    {"function_call", {R"("none")", R"("auto")"}},
    {"web_search_options", {}},
    {"response_format", {R"({"type": "text"})", "{}"}},
    {"json_schema", {}},
    {"grammar", {R"("")"}},
    // Other endings
    {"reasoning_budget_tokens", {"-1"}},
    {"thinking_budget_tokens", {"-1"}},
    {"stop_token_ids", {"[]"}},
    {"n_indent", {"0"}},
    {"t_max_predict_ms", {"-1", "0"}},
    // Other inputs
    {"lora", {"[]"}},
    {"image_data", {"[]"}},
    {"suffix", {R"("")"}},
    {"chat_template", {}},
    // Other outputs
    {"n", {"1"}},
    {"n_cmpl", {"1"}},
    {"best_of", {"1"}},
    {"post_sampling_probs", {"false"}},
    {"prompt_logprobs", {}},
    {"echo", {"false"}},
    {"modalities", {R"(["text"])"}},
    {"audio", {}},
    {"response_fields", {"[]"}},
    {"timings_per_token", {"false"}},
    {"return_progress", {"false"}},
});

void refuse_unless_neutral(const Field& field, const Unsupported& rule) {
  const auto matches = [&](std::string_view neutral) { return !neutral.empty() && field.equals(neutral); };
  if (!field || std::ranges::any_of(rule.neutral, matches)) return;
  if (rule.neutral[0].empty()) field.refuse("is not supported; leave it out");
  field.refuse(fmt::format("is not supported; leave it out, or set it to {}", rule.neutral[0]));
}

}  // namespace

void refuse_unsupported_fields(const Field& body) {
  for (const Unsupported& rule : kUnsupported) refuse_unless_neutral(body[rule.name], rule);
  if (!body["ignore_eos"].boolean_or(false)) refuse_unless_neutral(body["min_tokens"], {"min_tokens", {"0"}});
}

}  // namespace headway::server
