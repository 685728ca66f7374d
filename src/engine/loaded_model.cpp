#include "engine/loaded_model.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "cpu/device.h"
#include "cuda/device.h"
#include "engine/plan.h"
#include "engine/programs.h"
#include "models/architectures.h"
#include "models/sketch.h"
#include "os/limits.h"

namespace headway::engine {
namespace {

int thread_count(const Options& options) { return options.threads.value_or(os::usable_cores()); }

/// The device waits for any worker that loses its core, so some are left for the engine, the stager, the filler and
/// HTTP.
int crew_size(const Options& options) {
  constexpr int kOtherThreads = 4;
  constexpr int kEnoughForRam = 16;
  return std::clamp(os::usable_cores() - kOtherThreads, 1, options.threads.value_or(kEnoughForRam));
}

/// The weights do not say which of them are mapped, so if any is, this lists all.
std::vector<os::MappingGuard::Range> mapped_ranges(const models::Files& files, const Plan& plan,
                                                   models::Weights& weights, const models::PleTable* table) {
  std::vector<os::MappingGuard::Range> ranges;
  for (const models::TensorSpec& spec : plan.survey.tensors) {
    const gguf::TensorInfo& tensor = *files.find(spec.name);
    if (spec.use != models::TensorUse::table) {
      if (weights.sizes().mapped > 0) ranges.push_back({tensor.file, {weights.get(spec).data, tensor.bytes}});
    } else if (table != nullptr && (table->is_lazy() || plan.placement.mode != models::LoadMode::none)) {
      ranges.push_back({tensor.file, table->table().bytes()});
    }
  }
  return ranges;
}

}  // namespace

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

LoadedModel::LoadedModel(const gguf::ModelFile& file, const Options& options, const models::Progress& progress)
    : device_(open_device(options)), free_at_start_(device_->free_bytes()) {
  const models::Keys keys(file.metadata());
  const models::Files files = files_for(file, options);
  const Plan plan = make_plan(files, options, Machine::with(*device_));
  trained_context_ = keys.trained_context();
  architecture_ = keys.architecture();
  limits_ = plan.limits;
  log::info("running {} on {}", keys.architecture(), device_->name());
  for (const std::string& line : plan.lines()) log::write(log::Level::info, line);

  const models::Model& sized = plan.survey.model;
  device_->reserve(largest_program(sized, limits_.rows));
  lasting_ = device_->allocate(sized.lasting_bytes);
  temporary_ = device_->allocate(sized.temporary_bytes);
  carried_ = device_->allocate(sized.carried_bytes + plan.step_carried_bytes);
  if (plan.expert_cache) {
    expert_cache_ = std::make_unique<experts::Cache>(*device_, *plan.expert_cache);
  } else if (sized.draft) {
    draft_head_ = device_->allocate(sized.draft_head_bytes());
  }

  weights_ = std::make_unique<models::Weights>(files, plan.survey.tensors, plan.placement);
  if (sized.ple) {
    ple_table_ =
        std::make_unique<models::PleTable>(*file.find(sized.ple->table.name), options.load_mode, options.lazy_mode);
  }
  models::LoadMeter meter(weights_->sizes().in_file + (ple_table_ ? ple_table_->file_bytes() : 0), progress);
  std::byte* const draft_cache = expert_cache_ ? expert_cache_->head_memory() : draft_head_.get();
  std::byte* const lendable = draft_cache + sized.draft_cache_bytes;
  weights_->load(*device_, lendable, thread_count(options), meter);
  if (ple_table_) ple_table_->load(options.ple_prefetch, thread_count(options), meter);
  guard_ = std::make_unique<os::MappingGuard>(mapped_ranges(files, plan, *weights_, ple_table_.get()));

  const auto build = [&](size_t carried_offset, int rows, const experts::Cache* cache) {
    const models::Bases bases{.lasting = lasting_.get(),
                              .temporary = temporary_.get(),
                              .carried = carried_.get() + carried_offset,
                              .rows = rows,
                              .draft_cache = draft_cache,
                              .sketch = lendable + weights_->sizes().lendable,
                              .expert_cache = cache};
    return models::build_model(keys, *weights_, limits_, bases, files.head());
  };
  if (expert_cache_) {
    expert_cache_->open(routed_layers(build(0, limits_.rows, nullptr)),
                        [this](const std::byte* address) { return weights_->reach(address); },
                        {crew_size(options), options.cpu_miss_share, plan.experts_exceed_ram});
  }
  model_ = build(0, limits_.rows, expert_cache_.get());
  step_model_ = build(sized.carried_bytes, ops::kMaxStepRows, expert_cache_.get());
  for (const auto& [place, values] : model_.constants) device_->upload(place, std::as_bytes(std::span(values)));
  if (model_.draft && model_.draft->sketch) {
    const models::Sketch& sketch = *model_.draft->sketch;
    models::draw_sketch(*files.find(sketch.tensor), sketch, *device_, thread_count(options));
  }
}

std::optional<std::string> LoadedModel::damage() const {
  const std::optional<std::string> damage = guard_->damage();
  return damage ? std::optional(fmt::format("the model's file {}; restart the server", *damage)) : std::nullopt;
}

size_t LoadedModel::card_bytes_taken() const {
  if (device_->is_host()) return 0;
  // Another process may have freed more than we took.
  return device_->overhead_bytes() + free_at_start_ - std::min(free_at_start_, device_->free_bytes());
}

}  // namespace headway::engine
