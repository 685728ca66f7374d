#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/options.h"
#include "bench/protocol.h"

namespace headway::bench {

/// How a request met the PLE table.
enum class TableState : std::uint8_t {
  untouched,  // left as it is, or there is none that we could make cold
  cold,       // just dropped from the file cache
  warm,       // after the same request
};

/// What is added to a greedy request.
struct RequestKind {
  std::string name;
  std::string fields = "{}";
};

/// One timed request, or several at once. What the server does not tell is missing.
struct Sample {
  std::vector<Completion> streams;
  std::optional<double> table_cached_share;      // as a cold request began
  std::optional<double> disk_tokens_per_second;  // just before that
  std::optional<double> peak_ram_bytes;
  std::optional<double> device_memory_bytes;
  Counters counters;  // what they rose by
};

/// One kind of request to one setup. In all series of a kind, the same repeat has the same prompts.
struct Series {
  std::string setup;
  std::string kind;
  TableState table = TableState::untouched;
  std::vector<Sample> repeats;
};

struct ServerRecord {
  std::string setup;
  std::vector<std::string> flags;  // beyond those that all setups share
  Properties properties;
};

struct Results {
  std::string model;  // the file's name, if we have the file
  bool stand_in = false;
  std::string url;
  Workload workload;
  std::vector<std::string> serve_flags;
  std::string model_storage;
  std::string table_storage;
  std::string why_no_cold_table;
  std::vector<RequestKind> kinds;     // the plain one first
  std::vector<ServerRecord> servers;  // at least one
  std::vector<Series> series;         // setup after setup, and in each kind after kind
};

}  // namespace headway::bench
