#include "server/request_fields.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/guide_fields.h"
#include "server/request_limits.h"
#include "server/sampling_fields.h"
#include "server/unsupported_fields.h"
#include "server/updates.h"

namespace headway::server {
namespace {

constexpr std::string_view kOnePrompt = "holds several prompts; send one in each request";

chat::RawPrompt read_pieces(const Field& prompt) {
  if (prompt.is_text()) return {prompt.text()};
  if (prompt && !prompt.is_list()) prompt.refuse("must be a string, or an array of token ids and strings");
  chat::RawPrompt pieces;
  for (size_t i = 0; i < prompt.size(); ++i) {
    const Field piece = prompt.item(i);
    if (piece.is_list()) prompt.refuse(kOnePrompt);
    pieces.push_back(piece.is_text() ? chat::Piece(piece.text()) : chat::Piece(piece.integer()));
  }
  // Strings alone are a batch, in OpenAI's API and in llama-server's.
  const auto is_text = [](const chat::Piece& piece) { return std::holds_alternative<std::string>(piece); };
  if (pieces.size() > 1 && std::ranges::all_of(pieces, is_text)) prompt.refuse(kOnePrompt);
  return pieces;
}

std::vector<std::string> read_stops(const Field& field) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& stop) {
    if (stop.text().size() > kMaxStopStringBytes) stop.refuse(fmt::format("is over {} bytes", kMaxStopStringBytes));
    stops.push_back(stop.text());
  };
  if (field.is_list()) {
    if (field.size() > kMaxStopStrings) field.refuse(fmt::format("holds more than {} strings", kMaxStopStrings));
    for (size_t i = 0; i < field.size(); ++i) add(field.item(i));
  } else if (field) {
    add(field);
  }
  return stops;
}

std::optional<int> read_max_tokens(const Field& field) {
  if (!field || field.integer() == -1) return std::nullopt;
  if (field.integer() < 0) field.refuse("must be -1 or more");
  return field.integer();
}

}  // namespace

chat::RawPrompt read_prompt(const Field& body) {
  refuse_tool_fields(body);
  const Field prompt = body["prompt"];
  const bool is_batch_of_one = prompt.is_list() && prompt.size() == 1 && prompt.item(0).is_list();
  return read_pieces(is_batch_of_one ? prompt.item(0) : prompt);
}

chat::Request read_request(chat::Input input, const Field& body) {
  refuse_unsupported_fields(body);
  return {
      .input = std::move(input),
      .max_tokens =
          read_max_tokens(body.first_of({"n_predict", "max_completion_tokens", "max_output_tokens", "max_tokens"})),
      .sampling = read_sampling(body),
      .stops = read_stops(body.first_of({"stop_sequences", "stop"})),
      .reuse_prefix = body["cache_prompt"] ? std::optional(body["cache_prompt"].boolean_or(true)) : std::nullopt,
      .likeliest = read_likeliest(body),
      .guide = read_guide(body),
      .is_watched = Updates(body).are_wanted(),
  };
}

chat::Request read_request_without_odds(chat::Input input, const Field& body) {
  chat::Request request = read_request(std::move(input), body);
  if (request.likeliest) body.first_of({"logprobs", "n_probs"}).refuse("is not supported by this endpoint");
  for (const std::string_view name : {"return_progress", "timings_per_token"}) {
    if (body[name].boolean_or(false)) body[name].refuse("is not supported by this endpoint");
  }
  return request;
}

}  // namespace headway::server
