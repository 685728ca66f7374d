#include "engine/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "cuda/device.h"
#include "engine/draft_length.h"
#include "engine/graph_cache.h"
#include "engine/memory_plan.h"
#include "engine/programs.h"
#include "models/ple_table.h"
#include "os/limits.h"

namespace headway::engine {
namespace {

using enum Plan::Memory;

/// For a backend that takes its working memory as it goes, or that this build lacks.
size_t allowance_for(const models::Model& model) { return 2 * model.temporary_bytes; }

/// An allowance for the card's tables of pinned pages: 8 bytes for each 4 KiB.
size_t page_table_bytes(const models::WeightSizes& weights) { return weights.pinned / 512; }

/// An allowance for the graphs of steps with drafts, which each lane has for each length, and for a cramped head.
size_t draft_graph_bytes(const Options& options) {
  constexpr size_t kGraphBytes = size_t{3} << 20;  // Flash Next's take about 2.3 MiB
  const Drafting drafting = feasible_drafting(options);
  if (!drafting.is_on) return 0;
  const int lengths = drafting.most + drafting.most_when_cramped() - 2 * (drafting.least - 1);
  return 2 * kGraphBytes * lengths * GraphCache::kCapacityWithDrafts;
}

std::string describe(const models::Limits& limits) {
  if (limits.sequences == 1) return fmt::format("a context of {}", limits.context);
  return fmt::format(fmt::runtime(limits.shared_pages ? "{} sequences that share a context of {}"
                                                      : "{} sequences with a context of {} each"),
                     limits.sequences, limits.context);
}

class Planner {
 public:
  Planner(const models::Files& files, const Options& options, const Machine& machine)
      : files_(files),
        options_(options),
        machine_(machine),
        smallest_(models::survey(files, {1, ops::kMaxStepRows})),
        layers_(routed_layers(smallest_.model)),
        draft_weight_bytes_(sizes(split(/*exceed_ram=*/false)).lendable) {
    if (const auto& ple = smallest_.model.ple)
      table_.emplace(*files.find(ple->table.name), options.load_mode, options.lazy_mode);
  }

  [[nodiscard]] Plan plan() const {
    const MemoryPlan chosen = plan_memory(budget());
    Plan made{.limits = limits_for(options_, chosen.context),
              .step_carried_bytes = smallest_.model.carried_bytes,
              .placement = chosen.cached_per_layer ? split(chosen.experts_exceed_ram) : whole(),
              .experts_exceed_ram = chosen.experts_exceed_ram};
    made.survey = models::survey(files_, made.limits);
    if (chosen.cached_per_layer)
      made.expert_cache = layout(*chosen.cached_per_layer, made.survey.model.draft_cache_bytes);
    list_items(made, static_cast<int>(chosen.cached_per_layer.value_or(0)));
    return made;
  }

 private:
  [[nodiscard]] models::Placement whole() const { return {machine_.on_host, options_.load_mode}; }
  /// Experts that exceed RAM are best left to the page cache, which keeps those in use.
  [[nodiscard]] models::Placement split(bool exceed_ram) const {
    return {machine_.on_host, options_.load_mode, options_.pinned_expert_bytes.value_or(exceed_ram ? 0 : SIZE_MAX)};
  }
  [[nodiscard]] models::WeightSizes sizes(const models::Placement& placement) const {
    return models::Weights(files_, smallest_.tensors, placement).sizes();
  }

  [[nodiscard]] experts::Layout layout(double per_layer, size_t draft_cache_bytes = 0) const {
    const int draft_rows = files_.head() ? std::min(options_.sequences, models::kMaxDraftRows) : 0;
    return {layers_,
            per_layer,
            {.rows = draft_rows,
             .bytes = draft_cache_bytes + draft_weight_bytes_ + smallest_.model.sketch_bytes(),
             .cache_bytes = draft_cache_bytes,
             .weight_bytes = draft_weight_bytes_}};
  }

  [[nodiscard]] size_t pass_bytes(const models::Model& model, int rows) const {
    const std::optional<size_t> working =
        machine_.working_bytes ? machine_.working_bytes(largest_program(model, rows)) : std::nullopt;
    return model.carried_bytes + smallest_.model.carried_bytes + model.temporary_bytes +
           working.value_or(allowance_for(model)) + (machine_.on_host ? 0 : draft_graph_bytes(options_));
  }

  [[nodiscard]] Budget budget() const {
    const models::WeightSizes all = sizes(whole());
    const size_t margin = machine_.on_host ? 0 : std::min(options_.vram_margin, machine_.free_bytes);
    Budget made{.free_bytes = machine_.free_bytes - margin + machine_.overhead_bytes,
                .overhead_bytes = machine_.overhead_bytes,
                .free_ram_bytes = machine_.free_ram_bytes,
                .weight_bytes = all.on_device + smallest_.model.sketch_bytes() +
                                (options_.load_mode == models::LoadMode::mlock ? all.mapped : 0),
                .table_bytes = table_ ? table_->held_bytes() : 0,
                .on_host = machine_.on_host,
                .has_draft_head = files_.head().has_value(),
                .context = wanted_context(options_, models::Keys(files_.model().metadata()).trained_context()),
                .context_is_fixed = options_.context.has_value(),
                .model_bytes = [this](int context) {
                  const models::Limits limits = limits_for(options_, context);
                  const models::Model model = models::survey(files_, limits).model;
                  return model.lasting_bytes + model.draft_cache_bytes + pass_bytes(model, limits.rows);
                }};
    if (options_.vram_limit && !machine_.on_host) made.free_bytes = std::min(made.free_bytes, *options_.vram_limit);
    if (layers_.empty() || (machine_.on_host && !options_.caches_experts_on_cpu)) return made;
    made.cache = {.experts = layers_.front().count,
                  .expert_bytes = all.experts,
                  .dense_bytes =
                      [this](bool exceed_ram) {
                        const models::WeightSizes weights = sizes(split(exceed_ram));
                        return weights.on_device + page_table_bytes(weights);
                      },
                  .can_map = options_.load_mode == models::LoadMode::mmap,
                  .pinned_limit = options_.pinned_expert_bytes,
                  .bytes = [this](double per_layer) { return layout(per_layer).bytes(); },
                  .slot_bytes = [this](int per_layer) { return layout(per_layer).cached_bytes(); },
                  .wanted_per_layer = options_.expert_cache_per_layer,
                  .wanted_bytes = options_.expert_cache_bytes};
    return made;
  }

  void list_items(Plan& plan, int cached_per_layer) const {
    const auto add = [&](Plan::Memory memory, std::string what, size_t bytes) {
      if (bytes > 0) plan.items.push_back({memory, std::move(what), bytes});
    };
    const Plan::Memory device = machine_.on_host ? ram : vram;
    const Plan::Memory mapped = options_.load_mode == models::LoadMode::mlock ? ram : file;
    const models::WeightSizes weights = sizes(plan.placement);
    const models::Model& model = plan.survey.model;
    add(device, plan.expert_cache ? "weights other than experts" : "weights", weights.on_device + weights.lendable);
    add(device, "2-bit copy of the output matrix, for drafts", model.sketch_bytes());
    add(device, "caches and state for " + describe(plan.limits), model.lasting_bytes + model.draft_cache_bytes);
    add(device, fmt::format("working memory for {} tokens at once", plan.limits.rows),
        pass_bytes(model, plan.limits.rows));
    if (plan.expert_cache) {
      add(device, fmt::format("expert cache, {} of each layer's {}", cached_per_layer, layers_.front().count),
          plan.expert_cache->bytes() - model.draft_head_bytes() - weights.lendable);
      const size_t loose =
          weights.experts - weights.pinned - std::min(weights.mapped, weights.experts - weights.pinned);
      add(ram, "experts, pinned", weights.pinned);
      add(ram, "experts, not pinned", loose);
      add(ram, "token embeddings, pinned", weights.in_ram - weights.pinned - loose);
      const size_t refuge =
          weights.pinned < weights.experts ? experts::pool_bytes(plan.expert_cache->heads_refuge()) : 0;
      add(ram, "room for a resting draft head, pinned", plan.expert_cache->lent_bytes() + refuge);
    }
    if (!machine_.on_host)
      add(vram, "CUDA context and graphs", machine_.overhead_bytes + kHeadroomBytes + page_table_bytes(weights));
    add(mapped, plan.expert_cache ? "experts, mapped" : "weights, mapped", weights.mapped);
    if (table_)
      add(table_->held_bytes() > 0 ? ram : file, table_->is_lazy() ? "PLE table, lazy" : "PLE table", table_->bytes());
  }

  const models::Files& files_;
  const Options& options_;
  const Machine& machine_;
  models::Survey smallest_;
  std::vector<ops::Experts> layers_;
  size_t draft_weight_bytes_;  // that only drafts read
  std::optional<models::PleTable> table_;
};

}  // namespace

Machine Machine::with(const ops::Device& device) {
  Machine made{device.is_host(), device.free_bytes(), device.overhead_bytes(), os::available_memory()};
  if (!device.is_host())
    made.working_bytes = [&device](const ops::Program& program) { return device.working_bytes(program); };
  return made;
}

Machine Machine::with_imagined_card(size_t vram_bytes) {
  return {false, vram_bytes - std::min(vram_bytes, cuda::kLargestContextBytes), cuda::kLargestContextBytes,
          os::available_memory(), cuda::imagined_working_bytes};
}

size_t Plan::bytes_in(Memory memory) const {
  size_t total = 0;
  for (const Item& item : items) total += item.memory == memory ? item.bytes : 0;
  return total;
}

std::vector<std::string> Plan::lines() const {
  const auto line = [](std::string_view label, size_t bytes) {
    return fmt::format("{:<64} {:>7} MiB", label, ceil_div(bytes, size_t{1} << 20));
  };
  std::vector<std::string> all;
  for (const auto& [memory, name] :
       {std::pair{vram, "VRAM"}, {ram, "RAM"}, {file, "Left in the file, for the page cache"}}) {
    if (bytes_in(memory) > 0) all.push_back(line(name, bytes_in(memory)));
    for (const Item& item : items) {
      if (item.memory == memory) all.push_back(line("  " + item.what, item.bytes));
    }
  }
  return all;
}

models::Files files_for(const gguf::ModelFile& file, const Options& options) {
  const Drafting drafting = feasible_drafting(options);
  return drafting.is_on ? models::Files(file, drafting.file, drafting.norms_streams_apart) : models::Files(file);
}

std::vector<ops::Experts> routed_layers(const models::Model& model) {
  std::vector<ops::Experts> layers = experts::routed_layers(model.body);
  if (model.draft) std::ranges::copy(experts::routed_layers(model.draft->roomy.layer), std::back_inserter(layers));
  return layers;
}

Plan make_plan(const gguf::ModelFile& file, const Options& options, const Machine& machine) {
  return make_plan(files_for(file, options), options, machine);
}

Plan make_plan(const models::Files& files, const Options& options, const Machine& machine) {
  return Planner(files, options, machine).plan();
}

}  // namespace headway::engine
