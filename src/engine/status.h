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
  size_t device_memory_bytes = 0;  // that the process holds of a card; 0 on the CPU
  std::vector<Path> paths;
};

/// Sums over the requests that have ended.
struct RequestTotals {
  std::uint64_t computed_tokens = 0;
  std::uint64_t generated_tokens = 0;
  std::uint64_t drafted_tokens = 0;
  std::uint64_t accepted_tokens = 0;  // of those
  std::chrono::duration<double> prompt_time{};
  std::chrono::duration<double> generation_time{};
};

/// How far a running request has come.
struct Standing {
  int sequence = 0;
  int prompt_tokens = 0;
  int reused_tokens = 0;
  int computed_tokens = 0;  // of the prompt, in passes that have been queued
  int generated_tokens = 0;
  int most_tokens = 0;  // that it may generate
};

/// The times that the engine let the device run dry before it went on, by cause.
struct BoundaryWaits {
  std::uint64_t overlap_off = 0;     // a step needed another graph, and boundary overlap is off
  std::uint64_t failed_update = 0;   // a graph had to be instantiated anew
  std::uint64_t growth = 0;          // a buffer had to be allocated
  std::uint64_t shared_storage = 0;  // a request's cache moved to or from RAM, or experts' slots changed hands
};

struct StepCounts {
  std::uint64_t queued = 0;
  std::uint64_t discarded = 0;        // one for each request that ended with a step in flight
  std::uint64_t graph_reuses = 0;     // steps whose graph was there already
  std::uint64_t graph_updates = 0;    //
  std::uint64_t graphs_recorded = 0;  //
  std::uint64_t host_sampled = 0;     // tokens
  std::uint64_t experts = 0;          // that steps asked the cache for
  std::uint64_t expert_misses = 0;
  BoundaryWaits boundary_waits;

  // On the device's clock, over the steps that directly followed another step of the same request.
  std::uint64_t timed = 0;
  std::chrono::duration<double> between_steps{};
  std::chrono::duration<double> waiting_for_rows{};  // within those steps
};

/// What the engine is doing, and has done since it was loaded.
struct Activity {
  size_t running_requests = 0;
  size_t waiting_requests = 0;
  RequestTotals requests;
  std::vector<Standing> running;  // those that have their sequence
  StepCounts steps;
  std::uint64_t ple_rows_read = 0;
  std::chrono::duration<double> ple_read_time{};
  std::uint64_t cpu_expert_bytes = 0;  // of missed experts, that the CPU multiplied
};

}  // namespace headway::engine
