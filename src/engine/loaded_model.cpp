#include "engine/loaded_model.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "cpu/device.h"
#include "cuda/device.h"
#include "engine/programs.h"
#include "models/architectures.h"
#include "os/limits.h"

namespace headway::engine {
namespace {

int thread_count(const Options& options) { return options.threads.value_or(os::usable_cores()); }

std::unique_ptr<ops::Device> open_device(const Options& options) {
  const auto [kind, index] = options.device;
  if (kind == DeviceChoice::Kind::cpu) return cpu::open_device(thread_count(options));
  if (kind == DeviceChoice::Kind::automatic) {
    if (const auto reason = cuda::why_unavailable(index)) {
      log::info("not using a GPU: {}", *reason);
      return cpu::open_device(thread_count(options));
    }
  }
  return cuda::open_device(index);
}

std::string describe(const models::Limits& limits) {
  if (limits.sequences == 1) return fmt::format("a context of {}", limits.context);
  return fmt::format(fmt::runtime(limits.shared_pages ? "{} sequences that share a context of {}"
                                                      : "{} sequences with a context of {} each"),
                     limits.sequences, limits.context);
}

}  // namespace

LoadedModel::LoadedModel(const gguf::ModelFile& file, const Options& options, const models::Progress& progress)
    : device_(open_device(options)), free_at_start_(device_->free_bytes()) {
  const models::Keys keys(file.metadata());
  const models::Survey smallest = models::survey(file, {1, ops::kMaxStepRows});
  trained_context_ = keys.trained_context();
  architecture_ = keys.architecture();
  const int context = wanted_context(options, trained_context_);
  log::info("running {} on {}", keys.architecture(), device_->name());

  if (const auto& ple = smallest.model.ple) {
    ple_table_ = std::make_unique<models::PleTable>(*file.find(ple->table.name), options.load_mode, options.lazy_mode);
  }
  const MemoryPlan plan = plan_memory(budget(file, smallest, options, context));
  limits_ = limits_for(options, plan.context);
  weights_ = std::make_unique<models::Weights>(file, smallest.tensors, *device_, options.load_mode,
                                               plan.cached_per_layer.has_value());

  const models::Model sized = models::survey(file, limits_).model;
  lasting_ = device_->allocate(sized.lasting_bytes);
  temporary_ = device_->allocate(sized.temporary_bytes);
  carried_ = device_->allocate(sized.carried_bytes + smallest.model.carried_bytes);
  log::info("weights: {} MiB in {}, {} MiB mapped from the file; caches and activations: {} MiB for {}",
            weights_->copied_bytes() >> 20, device_->is_host() ? "allocated memory" : "VRAM",
            weights_->mapped_bytes() >> 20, (sized.lasting_bytes + sized.temporary_bytes + sized.carried_bytes) >> 20,
            describe(limits_));

  if (plan.cached_per_layer) {
    const experts::Layout& layout = expert_layout_.emplace(sized.body, limits_.rows, *plan.cached_per_layer);
    expert_arena_ = device_->allocate(layout.bytes());
    log::info("experts: {} MiB pinned in RAM, {} of each layer's {} cached in {} MiB, {} MiB more for prompts",
              weights_->pinned_bytes() >> 20, *plan.cached_per_layer, experts::Layout::count_in(sized.body),
              layout.cached_bytes() >> 20, (layout.bytes() - layout.cached_bytes()) >> 20);
  }

  models::LoadMeter meter(weights_->file_bytes() + (ple_table_ ? ple_table_->file_bytes() : 0), progress);
  weights_->load(thread_count(options), meter);
  if (ple_table_) ple_table_->load(options.ple_prefetch, thread_count(options), meter);
  const auto build = [&](size_t carried_offset, int rows) {
    models::Bases bases{lasting_.get(), temporary_.get(), carried_.get() + carried_offset, rows};
    if (expert_layout_) bases.expert_cache.emplace(*expert_layout_, expert_arena_.get());
    return models::build_model(keys, *weights_, limits_, std::move(bases));
  };
  model_ = build(0, limits_.rows);
  step_model_ = build(sized.carried_bytes, ops::kMaxStepRows);
  for (const auto& [place, values] : model_.constants) device_->upload(place, std::as_bytes(std::span(values)));
}

size_t LoadedModel::card_bytes_taken() const {
  if (device_->is_host()) return 0;
  // Another process may have freed more than we took.
  return device_->overhead_bytes() + free_at_start_ - std::min(free_at_start_, device_->free_bytes());
}

Budget LoadedModel::budget(const gguf::ModelFile& file, const models::Survey& survey, const Options& options,
                           int context) {
  const models::Limits wanted = limits_for(options, context);
  device_->reserve(largest_program(models::survey(file, wanted).model, wanted.rows));
  const auto weights = [&](bool pin_experts) {
    return models::Weights(file, survey.tensors, *device_, options.load_mode, pin_experts);
  };
  // The CPU takes its working memory as it goes. Twice the activations is an allowance for it.
  const size_t activation_copies = device_->is_host() ? 3 : 1;
  Budget made{.free_bytes = device_->free_bytes(),
              .free_ram_bytes = os::available_memory(),
              .weight_bytes = weights(false).held_bytes(),
              .table_bytes = ple_table_ ? ple_table_->held_bytes() : 0,
              .on_host = device_->is_host(),
              .context = context,
              .context_is_fixed = options.context.has_value(),
              .model_bytes = [&file, &options, activation_copies](int tried) {
                const models::Model model = models::survey(file, limits_for(options, tried)).model;
                return model.lasting_bytes + model.carried_bytes + activation_copies * model.temporary_bytes;
              }};
  if (options.vram_limit && !device_->is_host()) {
    made.free_bytes =
        std::min(made.free_bytes, *options.vram_limit - std::min(*options.vram_limit, card_bytes_taken()));
  }

  const std::span<const ops::Op> body = survey.model.body;
  const int experts = experts::Layout::count_in(body);
  if (experts == 0 || (device_->is_host() && !options.caches_experts_on_cpu)) return made;
  const models::Weights split = weights(true);
  made.weight_bytes = split.held_bytes() + split.pinned_bytes();
  const auto layout = [body, wanted](int per_layer) { return experts::Layout(body, wanted.rows, per_layer); };
  made.cache = {.experts = experts,
                .expert_bytes = split.pinned_bytes(),
                .bytes = [layout](int per_layer) { return layout(per_layer).bytes(); },
                .slot_bytes = [layout](int per_layer) { return layout(per_layer).cached_bytes(); },
                .wanted_per_layer = options.expert_cache_per_layer,
                .wanted_bytes = options.expert_cache_bytes};
  return made;
}

}  // namespace headway::engine
