#pragma once

// What an engine tells of itself. Asking makes no call to the device, which could deadlock with a waiting step.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "engine/paths.h"

namespace headway::engine {

/// What is settled once the model has loaded.
struct Setup {
  std::string device;
  std::string driver;
  size_t device_memory_bytes = 0;  // that the load took from a card; 0 on the CPU
  std::vector<Path> paths;
};

/// Sums over the requests that have ended.
struct RequestTotals {
  std::uint64_t computed_tokens = 0;
  std::uint64_t generated_tokens = 0;
  std::chrono::duration<double> prompt_time{};
  std::chrono::duration<double> generation_time{};
};

struct StepCounts {
  std::uint64_t queued = 0;
  std::uint64_t discarded = 0;
  std::uint64_t graph_launches = 0;
  std::uint64_t graphs_recorded = 0;
};

/// What the engine is doing, and has done since it was loaded.
struct Activity {
  size_t running_requests = 0;
  size_t waiting_requests = 0;
  RequestTotals requests;
  StepCounts steps;
  std::uint64_t ple_rows_read = 0;
  std::chrono::duration<double> ple_read_time{};
};

}  // namespace headway::engine
