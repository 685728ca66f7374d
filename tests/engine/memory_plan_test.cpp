#include "engine/memory_plan.h"

#include <gtest/gtest.h>

#include "support/fails_with.h"

namespace headway::engine {
namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kGiB = 1 << 30;

TEST(MemoryPlans, AResidentTableSharesRamWithTheWeightsOfTheCpu) {
  Budget budget{.free_bytes = 5 * kGiB,
                .free_ram_bytes = 5 * kGiB,
                .weight_bytes = 3 * kGiB,
                .table_bytes = 3 * kGiB,
                .context = 512,
                .model_bytes = [](int) { return size_t{0}; }};
  EXPECT_EQ(plan_memory(budget).context, 512);
  budget.on_host = true;
  EXPECT_FAILS_WITH(plan_memory(budget), "needs 6144 MiB of RAM, but 5120 MiB are free; use --lazy-mode on");
}

TEST(MemoryPlans, ShrinkOnlyAContextThatTheUserLeftOpen) {
  Budget budget{.free_bytes = 2000 * kMiB, .weight_bytes = 800 * kMiB, .context = 1000, .model_bytes = [](int context) {
                  return context * kMiB;
                }};
  EXPECT_EQ(plan_memory(budget).context, 1000);
  budget.context = 5000;
  EXPECT_EQ(plan_memory(budget).context, 1024);
  budget.context_is_fixed = true;
  EXPECT_FAILS_WITH(plan_memory(budget), "--ctx-size 1024 fits");
  budget.weight_bytes = 1900 * kMiB;
  EXPECT_FAILS_WITH(plan_memory(budget), "at least 2284 MiB of VRAM, but 2000 MiB are free; use a lower --parallel");
  budget.has_draft_head = true;
  EXPECT_FAILS_WITH(plan_memory(budget), "use --spec-type none, or a lower --parallel");
}

/// 4,000 MiB of dense weights, 100 MiB for one expert in every layer, and 256 MiB for 8,192 positions.
Budget large_model(size_t free_mib) {
  return {.free_bytes = free_mib * kMiB,
          .free_ram_bytes = 64 * kGiB,
          .weight_bytes = (4000 + 51'200) * kMiB,
          .context = 262'144,
          .model_bytes = [](int context) { return context * kMiB / 32; },
          .cache = CacheOffer{.experts = 512,
                              .expert_bytes = 51'200 * kMiB,
                              .dense_bytes = [](bool) { return 4000 * kMiB; },
                              .bytes = [](double count) { return static_cast<size_t>((1000 + 100 * count) * kMiB); },
                              .slot_bytes = [](int count) { return 100 * kMiB * count; }}};
}

TEST(MemoryPlans, ExpertsThatFitNeedNoCache) {
  EXPECT_FALSE(plan_memory(large_model(70'000)).cached_per_layer);
  const MemoryPlan tight = plan_memory(large_model(56'000));
  EXPECT_FALSE(tight.cached_per_layer);
  EXPECT_EQ(tight.context, (56'000 - 55'200 - 128) * 32);
  EXPECT_TRUE(plan_memory(large_model(55'400)).cached_per_layer) << "rather than a context too short to use";
}

TEST(MemoryPlans, TheCacheTakesWhatIsLeft) {
  Budget budget = large_model(16'000);
  EXPECT_EQ(plan_memory(budget).context, 11 * 8192);
  EXPECT_EQ(plan_memory(budget).cached_per_layer, 80 + 17.0 / 32) << "of 8,056 MiB";
  budget.context_is_fixed = true;
  EXPECT_EQ(plan_memory(budget).context, 262'144);
  EXPECT_EQ(plan_memory(budget).cached_per_layer, 26 + 25.0 / 32) << "of 2,680 MiB";
  budget.free_bytes = 8000 * kMiB;
  EXPECT_FAILS_WITH(plan_memory(budget), "--ctx-size 88576 fits");
}

TEST(MemoryPlans, ExpertsThatExceedRamStayInTheFileIfTheyMay) {
  Budget budget = large_model(16'000);
  EXPECT_FALSE(plan_memory(budget).experts_exceed_ram);
  budget.free_ram_bytes = 32 * kGiB;
  EXPECT_FAILS_WITH(plan_memory(budget), "needs 53248 MiB of RAM, but 32768 MiB are free; use --load-mode mmap");
  budget.cache->can_map = true;
  EXPECT_TRUE(plan_memory(budget).experts_exceed_ram);
  budget.cache->pinned_limit = 30 * kGiB;
  EXPECT_TRUE(plan_memory(budget).experts_exceed_ram);
  budget.cache->pinned_limit = 31 * kGiB;
  EXPECT_FAILS_WITH(plan_memory(budget), "lower --moe-expert-cache-host-pinned-mb");
}

TEST(MemoryPlans, ACacheThatTheUserSizesIsGivenOrRefused) {
  Budget budget = large_model(70'000);
  budget.cache->wanted_per_layer = 56;
  EXPECT_EQ(plan_memory(budget).cached_per_layer, 56);
  EXPECT_EQ(plan_memory(budget).context, 262'144);
  budget.cache->wanted_per_layer = 512;
  EXPECT_FALSE(plan_memory(budget).cached_per_layer);

  budget = large_model(16'000);
  budget.cache->wanted_per_layer = 200;
  EXPECT_FAILS_WITH(plan_memory(budget), "--moe-expert-cache-size 106 does");
  budget.cache->wanted_per_layer = 600;
  EXPECT_FAILS_WITH(plan_memory(budget), "--moe-expert-cache-size 106 does");
  budget.cache->wanted_per_layer.reset();
  budget.cache->wanted_bytes = 4250 * kMiB;
  EXPECT_EQ(plan_memory(budget).cached_per_layer, 42);
  budget.cache->wanted_bytes = 50 * kMiB;
  EXPECT_FAILS_WITH(plan_memory(budget), "--moe-expert-cache-mib must be at least 100");
}

}  // namespace
}  // namespace headway::engine
