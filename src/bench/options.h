#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bench/setups.h"
#include "engine/options.h"

namespace headway::bench {

inline constexpr int kMaxPromptTokens = 1'000'000;
inline constexpr int kMaxOutputTokens = 100'000;
inline constexpr int kMaxRepeats = 100;
inline constexpr int kMaxLead = 8;

/// What every server is asked to do.
struct Workload {
  int prompt_tokens = 4096;
  int output_tokens = 512;  // at least 2, so that there is a gap
  std::uint32_t seed = 1;
  int repeats = 3;
  int streams = 1;  // requests that are sent at once, each with its own prompt
  bool also_sampled = false;
  std::vector<std::string> variants;  // JSON objects, each of fields to add to a greedy request
  bool cold = true;                   // with neither, the table is left as it is
  bool warm = true;
};

/// Of a product that is timed on its own.
struct MatrixSize {
  static constexpr int kMaxMebibytes = 2000;
  static constexpr int kWidthUnit = 256;  // the longest block
  static constexpr int kMaxWidth = 16'384;

  int mebibytes = 512;  // more than any processor's caches
  int width = 4096;
};

/// What is timed on the device itself, without a server.
struct DeviceWork {
  bool profiles = false;               // the stages of the model's passes
  std::vector<quant::Format> formats;  // or a product in each of these
  std::vector<int> rows;               // of each pass or product
  MatrixSize matrix;
  std::optional<int> lead;                // see Laps; default: what the device needs
  std::optional<double> peak_bytes;       // a second; default: measured
  std::optional<double> peak_operations;  // the same
};

struct Options {
  std::string model;  // may be empty if there is a URL
  std::string url;    // of a running server; without it, we start our own
  Workload workload;
  DeviceWork device_work;
  std::filesystem::path folder = ".";

  // For the servers that we start.
  std::vector<Setup> setups;       // the others are compared with the first
  bool may_skip_drafting = false;  // if the model has no draft head
  std::vector<std::string> serve_flags;
  std::vector<std::string> environment;  // NAME=value
  engine::Options engine;                // as `serve_flags` have it
};

}  // namespace headway::bench
