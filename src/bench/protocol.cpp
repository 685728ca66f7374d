#include "bench/protocol.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"

namespace headway::bench {
namespace {

using Json = nlohmann::json;

/// What is not JSON reads as a value with nothing in it.
Json parse(std::string_view text) { return Json::parse(text, nullptr, /*allow_exceptions=*/false); }

const Json& at(const Json& root, const char* pointer) {
  static const Json missing;
  const Json::json_pointer path(pointer);
  return root.contains(path) ? root[path] : missing;
}

std::string text_at(const Json& root, const char* pointer) {
  const Json& value = at(root, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

template <class T>
std::optional<T> count_at(const Json& root, const char* pointer) {
  const Json& value = at(root, pointer);
  return value.is_number_unsigned() ? std::optional(value.get<T>()) : std::nullopt;
}

/// The data of the server-sent events, each with the time at which its line was complete.
std::vector<Chunk> events_of(std::span<const Chunk> stream) {
  constexpr std::string_view kData = "data:";
  std::vector<Chunk> events;
  std::string line;
  for (const Chunk& chunk : stream) {
    for (const char c : chunk.bytes) {
      line += c;
      if (c != '\n') continue;
      if (line.starts_with(kData)) events.push_back({chunk.ms, line.substr(kData.size())});
      line.clear();
    }
  }
  return events;
}

void check_length(const Json& last_event, const Completion& completion, int output_tokens) {
  const int generated = count_at<int>(last_event, "/tokens_predicted").value_or(std::ssize(completion.tokens));
  if (generated != output_tokens) {
    fail("the server generated {} tokens, not {}; its context must hold the prompt and the output", generated,
         output_tokens);
  }
  if (completion.tokens.size() < 2) fail("the server's stream names too few token ids to time");
}

}  // namespace

std::vector<double> Completion::gaps_ms() const {
  std::vector<double> gaps;
  for (size_t i = 1; i < arrivals_ms.size(); ++i) gaps.push_back(arrivals_ms[i] - arrivals_ms[i - 1]);
  return gaps;
}

void check_fields(std::string_view fields) {
  const Json object = parse(fields);
  if (!object.is_object()) fail(R"(expected a JSON object, such as '{{"presence_penalty": 1.5}}')");
  for (const char* key : {"n_predict", "stream", "return_tokens", "cache_prompt", "ignore_eos", "stop"}) {
    if (object.contains(key)) fail("'{}' would change what is measured", key);
  }
  if (!object.value("prompt", Json("")).is_string()) fail("'prompt' must be a text, with which each prompt will end");
}

std::string completion_body(const Request& request) {
  Json body{{"n_predict", request.output_tokens},
            {"stream", true},
            {"return_tokens", true},
            {"cache_prompt", false},
            {"ignore_eos", true},
            {"seed", request.seed},
            {"temperature", 0}};
  body.update(parse(request.fields));
  // The ending has at most a token for each byte, so the prompt gets no longer.
  const std::string ending = text_at(body, "/prompt");
  const size_t kept = request.prompt.size() - std::min(ending.size(), request.prompt.size());
  body["prompt"] = std::vector(request.prompt.begin(), request.prompt.begin() + static_cast<std::ptrdiff_t>(kept));
  if (!ending.empty()) body["prompt"].push_back(ending);
  return body.dump();
}

Completion read_completion(std::span<const Chunk> stream, int output_tokens) {
  Completion completion;
  for (const auto& [ms, data] : events_of(stream)) {
    const Json event = parse(data);
    if (!event.is_object() || event.contains("error")) fail("the server's stream failed: {}", read_error(data));
    for (const Json& token : at(event, "/tokens")) {
      if (!token.is_number_unsigned()) fail("the server's stream has a token id that is no whole number");
      completion.tokens.push_back(token.get<Token>());
      completion.arrivals_ms.push_back(ms);
    }
    if (at(event, "/stop") == true) {
      check_length(event, completion, output_tokens);
      completion.drafted = count_at<int>(event, "/timings/draft_n").value_or(0);
      completion.accepted = count_at<int>(event, "/timings/draft_n_accepted").value_or(0);
      return completion;
    }
  }
  fail("the server's stream broke off after {} tokens", completion.tokens.size());
}

std::string read_error(std::string_view body) {
  constexpr size_t kQuotedBytes = 200;
  const std::string message = text_at(parse(body), "/error/message");
  return fmt::format("{:?}", message.empty() ? body.substr(0, kQuotedBytes) : std::string_view(message));
}

Properties read_properties(std::string_view body) {
  const Json root = parse(body);
  Properties properties{.build = text_at(root, "/build_info"),
                        .device = text_at(root, "/headway/device"),
                        .driver = text_at(root, "/headway/driver"),
                        .device_memory_bytes = count_at<double>(root, "/headway/device_memory_bytes")};
  for (const Json& path : at(root, "/headway/paths")) {
    properties.paths.push_back({text_at(path, "/name"), at(path, "/active") == true, text_at(path, "/reason")});
  }
  return properties;
}

std::optional<int> read_vocabulary_size(std::string_view body) {
  return count_at<int>(parse(body), "/data/0/meta/n_vocab");
}

Counters read_counters(std::string_view body) {
  Counters counters;
  for (const auto part : std::views::split(body, '\n')) {
    const std::string_view line(part.begin(), part.end());
    const size_t space = line.find(' ');
    const std::string_view series = line.substr(0, space);
    if (series == line || !series.starts_with("headway:") || !series.substr(0, series.find('{')).ends_with("_total")) {
      continue;
    }
    double value = 0;
    if (std::from_chars(&line[space] + 1, line.data() + line.size(), value).ec == std::errc{})
      counters.emplace(series, value);
  }
  return counters;
}

}  // namespace headway::bench
