#include "engine/memory_plan.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "models/keys.h"

namespace headway::engine {
namespace {

/// Pinned memory cannot be paged out, so some RAM is left to the rest of the process and to the table's pages.
constexpr size_t kRamHeadroomBytes = size_t{2} << 30;
constexpr int kContextUnit = ops::kPagePositions;
constexpr int kShortestContext = 2;
/// Rather than shrink below this, the context sends the experts to RAM.
constexpr int kUsefulContext = 8192;
/// Layers share their slots, so a cache can use what is too little for one more expert in each.
constexpr int kExpertParts = 32;

/// The largest n from 1 to `most` that `fits`, or 0. Whatever is less than a number that fits fits too.
template <class Fits>
int largest(int most, const Fits& fits) {
  const auto numbers = std::views::iota(1, most + 1);
  return static_cast<int>(std::ranges::partition_point(numbers, fits) - numbers.begin());
}

size_t needed(const Budget& budget, size_t held, int context) {
  return budget.overhead_bytes + held + budget.model_bytes(context) + kHeadroomBytes;
}

void require_ram(const Budget& budget, size_t bytes, std::string_view what, std::string_view advice) {
  if (bytes <= budget.free_ram_bytes) return;
  fail("{} needs {} MiB of RAM, but {} MiB are free; {}", what, bytes >> 20, budget.free_ram_bytes >> 20, advice);
}

/// The flags that leave more room. `run` may have turned drafting on without being asked.
std::string savings(const Budget& budget) {
  return fmt::format("{}a lower --parallel or --ubatch-size", budget.has_draft_head ? "--spec-type none, or " : "");
}

/// `wanted` or, unless the context is fixed, the largest below it that fits beside `held` bytes.
int fit_context(const Budget& budget, size_t held, int wanted) {
  const auto fits = [&](int context) { return needed(budget, held, context) <= budget.free_bytes; };
  const int context = fits(wanted) ? wanted : kContextUnit * largest(wanted / kContextUnit, [&](int units) {
                                                return fits(units * kContextUnit);
                                              });
  const char* memory = budget.on_host ? "RAM" : "VRAM";
  if (context == 0) {
    fail("the model needs at least {} MiB of {}, but {} MiB are free; use {}, or a smaller file, or {}",
         needed(budget, held, std::min(wanted, kContextUnit)) >> 20, memory, budget.free_bytes >> 20, savings(budget),
         budget.on_host ? "--load-mode mmap" : "the CPU with --device none");
  }
  if (context == budget.context) return context;
  if (budget.context_is_fixed) {
    fail("a context of {} needs {} MiB of {}, but {} MiB are free; --ctx-size {} fits", wanted,
         needed(budget, held, wanted) >> 20, memory, budget.free_bytes >> 20, context);
  }
  if (context == wanted) {
    log::info("the context is {} and not the model's {}, to leave room for experts; --ctx-size sets it", context,
              budget.context);
    return context;
  }
  log::warning("the context is {} and not the model's {}, for lack of {}; for more, use -ctk q8_0 -ctv q8_0, or {}",
               context, budget.context, memory, savings(budget));
  return context;
}

std::optional<int> wanted_per_layer(const CacheOffer& cache) {
  if (!cache.wanted_bytes) return cache.wanted_per_layer;
  const int fitting = largest(cache.experts, [&](int count) { return cache.slot_bytes(count) <= *cache.wanted_bytes; });
  if (fitting == 0)
    fail("--moe-expert-cache-mib must be at least {} for this model", ceil_div(cache.slot_bytes(1), size_t{1} << 20));
  return fitting;
}

/// Fails if they do and must not.
bool experts_exceed_ram(const Budget& budget, const CacheOffer& cache) {
  const size_t rest = budget.table_bytes + kRamHeadroomBytes;
  if (cache.expert_bytes + rest <= budget.free_ram_bytes) return false;
  if (!cache.can_map) {
    require_ram(budget, cache.expert_bytes + rest, "to keep its experts in RAM, the model",
                budget.table_bytes > 0 ? "use --lazy-mode on, or --load-mode mmap" : "use --load-mode mmap");
  }
  if (cache.pinned_limit) {
    require_ram(budget, std::min(*cache.pinned_limit, cache.expert_bytes) + rest, "to pin that many experts, the model",
                "lower --moe-expert-cache-host-pinned-mb, or leave it out");
  }
  return true;
}

MemoryPlan plan_with_cache(const Budget& budget, const CacheOffer& cache, std::optional<int> wanted) {
  const bool exceed_ram = experts_exceed_ram(budget, cache);
  const size_t dense = cache.dense_bytes(exceed_ram);

  // Every byte of context is one less for the cache, so one that the user left open gets a quarter of the room.
  int context = budget.context;
  if (!budget.context_is_fixed && context > kUsefulContext) {
    const size_t floor = needed(budget, dense + cache.bytes(wanted.value_or(1)), kUsefulContext);
    const size_t room = (budget.free_bytes - std::min(budget.free_bytes, floor)) / (wanted ? 1 : 4);
    const auto is_modest = [&](int units) {
      return budget.model_bytes(std::min(units * kUsefulContext, context)) <= budget.model_bytes(kUsefulContext) + room;
    };
    context = std::min(context, kUsefulContext * largest(ceil_div(context, kUsefulContext), is_modest));
  }
  context = fit_context(budget, dense + cache.bytes(1), context);

  const size_t besides = needed(budget, dense, context);
  const auto fits = [&](int parts) { return besides + cache.bytes(parts / double{kExpertParts}) <= budget.free_bytes; };
  const double most = largest(cache.experts * kExpertParts, fits) / double{kExpertParts};
  if (wanted > most) {
    fail("a cache of {} experts a layer does not fit beside a context of {}; --moe-expert-cache-size {} does", *wanted,
         context, static_cast<int>(most));
  }
  return {context, wanted ? *wanted : most, exceed_ram};
}

}  // namespace

models::Limits limits_for(const Options& options, int context) {
  const int own = options.unified_cache ? context : std::max(context / options.sequences, kShortestContext);
  return {.context = own,
          .rows = std::max(std::min(options.ubatch, own), ops::kMaxStepRows),
          .sequences = options.sequences,
          .shared_pages = options.unified_cache && options.sequences > 1,
          .cache_formats = options.cache_formats};
}

int wanted_context(const Options& options, int trained_context) {
  const int context = options.context.value_or(trained_context);
  if (options.sequences < 1 || options.sequences > kMaxSequences) {
    fail("--parallel must be from 1 to {}, not {}", kMaxSequences, options.sequences);
  }
  if (options.expert_cache_per_layer && options.expert_cache_bytes) {
    fail("give --moe-expert-cache-size or --moe-expert-cache-mib, not both");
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

MemoryPlan plan_memory(const Budget& budget) {
  const std::optional<int> wanted = budget.cache ? wanted_per_layer(*budget.cache) : std::nullopt;
  const size_t held = budget.weight_bytes + (budget.on_host ? budget.table_bytes : 0);
  const int least_context = budget.context_is_fixed ? budget.context : std::min(budget.context, kUsefulContext);
  const bool all_fit = needed(budget, held, least_context) <= budget.free_bytes;
  if (budget.cache && (!all_fit || (wanted && *wanted < budget.cache->experts))) {
    return plan_with_cache(budget, *budget.cache, wanted);
  }
  if (budget.table_bytes > 0)
    require_ram(budget, budget.on_host ? held : budget.table_bytes, "with its PLE table the model",
                "use --lazy-mode on");
  return {fit_context(budget, held, budget.context)};
}

}  // namespace headway::engine
