#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "engine/options.h"
#include "gguf/model_file.h"
#include "support/devices.h"
#include "support/temp_folder.h"
#include "synth/synth.h"

namespace headway::engine {

inline const std::vector<std::string> kPresets{"tiny", "tiny-qwen35", "tiny-qwen35moe", "tiny-llama", "tiny-gemma4"};

inline const std::vector<std::string> kPresetsWithHeads{"tiny", "tiny-qwen35", "tiny-qwen35moe"};

/// It has no table whose rows another thread reads, so the order of its passes does not depend on timing.
inline const std::string kWithoutTable = "tiny-qwen35moe";

inline synth::Options random_stand_in(const std::string& preset) {
  static const support::TempFolder folder;
  return {.preset = preset, .folder = folder / preset, .random = true};
}

/// A small file in which every layer moves the logits, written on first use.
inline const gguf::ModelFile& random_model(const std::string& preset) {
  static std::map<std::string, gguf::ModelFile> files;
  if (!files.contains(preset)) files.emplace(preset, synth::write_model(random_stand_in(preset)));
  return files.at(preset);
}

/// A sidecar for that. Its guesses have nothing to do with the model's.
inline std::filesystem::path random_head(const std::string& preset) {
  synth::Options options = random_stand_in(preset);
  options.acceptance = 0;
  options.head_only = true;
  return std::filesystem::exists(synth::head_path(options)) ? synth::head_path(options) : synth::write_model(options);
}

inline std::vector<Token> random_tokens(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 1000);
  return tokens;
}

inline Options options_for(support::Backend backend, bool overlap = false) {
  const auto kind = backend == support::Backend::cpu ? DeviceChoice::Kind::cpu : DeviceChoice::Kind::cuda;
  return {.device = {kind}, .threads = support::kCpuThreads, .context = 200, .ubatch = 32, .decode_overlap = overlap};
}

inline constexpr ops::Sampling kGreedy{};
inline constexpr ops::Sampling kSeeded{.temperature = 0.9F, .top_k = 40, .top_p = 0.95F, .min_p = 0.01F, .seed = 7};

}  // namespace headway::engine
