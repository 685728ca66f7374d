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
  untouched,  // there is none that we could make cold
  cold,       // just dropped from the file cache
  warm,       // after the same request
};

/// One timed request. What the server does not tell is missing.
struct Sample {
  Completion completion;
  std::optional<double> table_cached_share;  // as a cold request began
  std::optional<double> peak_ram_bytes;
  std::optional<double> device_memory_bytes;
  std::optional<double> steps_queued;
  std::optional<double> graph_launches;
};

/// One kind of request to one setup. In all series of a sampler, the same repeat has the same prompt.
struct Series {
  std::string setup;
  Sampler sampler = Sampler::greedy;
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
  std::vector<ServerRecord> servers;  // at least one
  std::vector<Series> series;         // setup after setup, the baseline first
};

}  // namespace headway::bench
