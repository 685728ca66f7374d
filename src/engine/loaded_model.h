#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/options.h"
#include "experts/cache.h"
#include "gguf/model_file.h"
#include "models/ple_table.h"
#include "models/weights.h"
#include "ops/device.h"
#include "os/mapping_guard.h"

namespace headway::engine {

/// The device that the options choose.
std::unique_ptr<ops::Device> open_device(const Options& options);

/// A model on its device, with its caches, state and activations.
class LoadedModel {
 public:
  /// Refuses what cannot run or cannot fit before the long load. `file` must outlive the model.
  LoadedModel(const gguf::ModelFile& file, const Options& options, const models::Progress& progress = {});

  [[nodiscard]] ops::Device& device() const { return *device_; }
  [[nodiscard]] const models::Model& model() const { return model_; }
  /// The same model with a residual of its own, so that decode steps can run between the layers of a prompt.
  [[nodiscard]] const models::Model& step_model() const { return step_model_; }
  [[nodiscard]] const std::string& architecture() const { return architecture_; }
  [[nodiscard]] const models::Limits& limits() const { return limits_; }
  [[nodiscard]] int trained_context() const { return trained_context_; }
  /// Null if the model has no PLE table.
  [[nodiscard]] const tables::Table* table() const { return ple_table_ ? &ple_table_->table() : nullptr; }
  /// Null if the experts lie with the other weights.
  [[nodiscard]] experts::Cache* expert_cache() const { return expert_cache_.get(); }
  /// Whether that cache has taken the draft head's memory for now.
  [[nodiscard]] bool is_head_cramped() const {
    return expert_cache_ && expert_cache_->tenant() == experts::Tenant::model;
  }
  /// Where something of the model's lies for now.
  [[nodiscard]] std::byte* locate(std::byte* place) const {
    return is_head_cramped() ? expert_cache_->while_cramped(place) : place;
  }
  /// What we hold of a card's memory, its context included; 0 on the CPU. This asks the device.
  [[nodiscard]] size_t card_bytes_taken() const;
  /// Why passes that have ended cannot be trusted, once a mapped file has changed or failed. Safe on any thread.
  [[nodiscard]] std::optional<std::string> damage() const;

 private:
  std::unique_ptr<ops::Device> device_;
  size_t free_at_start_;
  std::string architecture_;
  int trained_context_ = 0;
  models::Limits limits_;
  std::unique_ptr<models::Weights> weights_;
  std::unique_ptr<models::PleTable> ple_table_;
  std::unique_ptr<os::MappingGuard> guard_;
  ops::Buffer lasting_;
  ops::Buffer temporary_;
  ops::Buffer carried_;     // for a prompt's pass, and then for a step
  ops::Buffer draft_head_;  // unless the expert cache holds its memory
  std::unique_ptr<experts::Cache> expert_cache_;
  models::Model model_;
  models::Model step_model_;
};

}  // namespace headway::engine
