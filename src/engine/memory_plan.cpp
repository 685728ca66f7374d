#include "engine/memory_plan.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "models/keys.h"

namespace headway::engine {
namespace {

/// For graphs, the driver's own needs and the rounding of allocations.
constexpr size_t kHeadroomBytes = size_t{128} << 20;
constexpr int kContextUnit = ops::kPagePositions;
constexpr int kShortestContext = 2;

}  // namespace

models::Limits limits_for(const Options& options, int context) {
  const int own = options.unified_cache ? context : std::max(context / options.sequences, kShortestContext);
  return {.context = own,
          .rows = std::max(std::min(options.ubatch, own), ops::kMaxStepRows),
          .sequences = options.sequences,
          .shared_pages = options.unified_cache && options.sequences > 1};
}

int wanted_context(const Options& options, int trained_context) {
  const int context = options.context.value_or(trained_context);
  if (options.sequences < 1 || options.sequences > kMaxSequences) {
    fail("--parallel must be from 1 to {}, not {}", kMaxSequences, options.sequences);
  }
  const int shortest = kShortestContext * (options.unified_cache ? 1 : options.sequences);
  if (context < shortest || context > models::Keys::kMaxContext) {
    fail("--ctx-size must be from {} to {}, not {}", shortest, models::Keys::kMaxContext, context);
  }
  if (options.ubatch < 1 || options.ubatch > kMaxUbatch) {
    fail("--ubatch-size must be from 1 to {}, not {}", kMaxUbatch, options.ubatch);
  }
  if (limits_for(options, context).context > trained_context) {
    log::warning("the model was trained for {} positions; answers may degrade beyond them", trained_context);
  }
  return context;
}

int fit_context(const Budget& budget, const std::function<size_t(int)>& model_bytes) {
  const size_t held = budget.weight_bytes + (budget.on_host ? budget.table_bytes : 0);
  if (const size_t ram = budget.on_host ? held : budget.table_bytes;
      budget.table_bytes > 0 && ram > budget.free_ram_bytes) {
    fail("with its PLE table the model needs {} MiB of RAM, but {} MiB are free; use --lazy-mode on", ram >> 20,
         budget.free_ram_bytes >> 20);
  }
  const auto needed = [&](int context) { return held + model_bytes(context) + kHeadroomBytes; };
  if (needed(budget.context) <= budget.free_bytes) return budget.context;

  const auto units = std::views::iota(1, budget.context / kContextUnit + 1);
  const auto too_many =
      std::ranges::partition_point(units, [&](int count) { return needed(count * kContextUnit) <= budget.free_bytes; });
  const int largest = static_cast<int>(too_many - units.begin()) * kContextUnit;
  const char* memory = budget.on_host ? "RAM" : "VRAM";
  if (largest == 0) {
    fail("the model needs at least {} MiB of {}, but {} MiB are free; {}",
         needed(std::min(budget.context, kContextUnit)) >> 20, memory, budget.free_bytes >> 20,
         budget.on_host ? "use --load-mode mmap, a lower --ubatch-size or --parallel, or a smaller file"
                        : "use a lower --ubatch-size or --parallel, a smaller file, or the CPU with --device none");
  }
  if (budget.context_is_fixed) {
    fail("a context of {} needs {} MiB of {}, but {} MiB are free; --ctx-size {} fits", budget.context,
         needed(budget.context) >> 20, memory, budget.free_bytes >> 20, largest);
  }
  log::warning("the context is {} and not the model's {}, for lack of {}", largest, budget.context, memory);
  return largest;
}

}  // namespace headway::engine
