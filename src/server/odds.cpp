#include "server/odds.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "text/unicode.h"

namespace headway::server {
namespace {

/// JSON has no infinity. OpenAI's API has this in its place.
constexpr float kImpossible = -9999;

float logprob_of(const chat::Candidate& candidate) {
  return std::fmin(std::fmax(candidate.log_probability, kImpossible), 0.0F);
}

std::vector<unsigned char> byte_values(std::string_view bytes) { return {bytes.begin(), bytes.end()}; }

/// Bytes that are not whole characters are spelled out, so that two such tokens differ.
std::string text_of(const chat::Candidate& candidate) {
  for (std::string_view rest = candidate.bytes; !rest.empty();) {
    if (text::take_character(rest).code) continue;
    return fmt::format("bytes:\\x{:02x}", fmt::join(byte_values(candidate.bytes), "\\x"));
  }
  return std::string(candidate.bytes);
}

Json describe(const chat::Candidate& candidate) {
  return {{"id", candidate.token},
          {"token", text_of(candidate)},
          {"bytes", byte_values(candidate.bytes)},
          {"logprob", logprob_of(candidate)}};
}

}  // namespace

Json odds_by_token(std::span<const chat::Odds> odds) {
  Json entries = Json::array();
  for (const auto& [chosen, likeliest] : odds) {
    Json& top = entries.emplace_back(describe(chosen))["top_logprobs"] = Json::array();
    for (const chat::Candidate& candidate : likeliest) top.push_back(describe(candidate));
  }
  return entries;
}

Json odds_in_columns(std::span<const chat::Odds> odds, size_t& characters) {
  Json columns;
  for (const auto& [chosen, likeliest] : odds) {
    Json top = Json::object();
    for (const chat::Candidate& candidate : likeliest) top.emplace(text_of(candidate), logprob_of(candidate));
    if (std::ranges::count(likeliest, chosen.token, &chat::Candidate::token) == 0) {
      top.emplace(text_of(chosen), logprob_of(chosen));
    }
    columns["tokens"].push_back(text_of(chosen));
    columns["token_logprobs"].push_back(logprob_of(chosen));
    columns["top_logprobs"].push_back(std::move(top));
    columns["text_offset"].push_back(characters);
    characters += std::ranges::count_if(chosen.bytes, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
  }
  return columns;
}

}  // namespace headway::server
