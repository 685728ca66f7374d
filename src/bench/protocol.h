#pragma once

// What we say to a llama-server-compatible server, and what we read from its replies.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace headway::bench {

struct Request {
  std::vector<Token> prompt;
  int output_tokens = 0;
  std::uint32_t seed = 0;
  std::string fields = "{}";  // a JSON object, to add to a greedy request; its "prompt" ends the prompt
};

/// A piece of a response's body, and when it came, from the start of the request.
struct Chunk {
  double ms = 0;
  std::string bytes;
};

/// The tokens that a stream named: at least two. llama-server leaves out those that end inside a character.
struct Completion {
  std::vector<Token> tokens;
  std::vector<double> arrivals_ms;
  int drafted = 0;
  int accepted = 0;  // of those

  [[nodiscard]] std::vector<double> gaps_ms() const;
};

struct Path {
  std::string name;
  bool active = false;
  std::string reason;
};

/// What a server says of itself. Any of it may be missing.
struct Properties {
  std::string build;
  std::string device;
  std::string driver;
  std::vector<Path> paths;
  std::optional<double> device_memory_bytes;
};

/// By name, labels included.
using Counters = std::map<std::string, double, std::less<>>;

/// Fails unless `fields` is a JSON object that leaves the workload as it is.
void check_fields(std::string_view fields);

/// The body of a POST to /completion.
std::string completion_body(const Request& request);

/// Fails unless the stream ends properly, after all the tokens that were asked for.
Completion read_completion(std::span<const Chunk> stream, int output_tokens);

/// The message in an error's body, or else the start of the body.
std::string read_error(std::string_view body);

/// From /props.
Properties read_properties(std::string_view body);

/// From /v1/models.
std::optional<int> read_vocabulary_size(std::string_view body);

/// Headway's own, from /metrics.
Counters read_counters(std::string_view body);

}  // namespace headway::bench
