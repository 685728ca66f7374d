#include <cmath>
#include <map>

#include "experts/rig.h"
#include "support/devices.h"

namespace headway::experts {
namespace {

using enum quant::Format;
using ExpertCache = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(ExpertCache);

/// A cache that counts the uses of each (layer, expert), and ages all the counts with every load.
class PlainCache {
 public:
  PlainCache(size_t slots, int half_life) : slots_(slots), decay_(std::exp2(-1.0 / half_life)) {}

  void age() {
    for (auto& [key, uses] : held_) uses *= decay_;
  }

  /// Returns the misses, which are exact unless a tie has been broken.
  int use(int layer, const std::set<int>& experts) {
    const size_t before = held_.size();
    for (const int expert : experts) held_[{layer, expert}] += 1;
    const auto misses = static_cast<int>(held_.size() - before);
    const auto worth = [&](const auto& each) {
      return each.first.first == layer && experts.contains(each.first.second) ? HUGE_VAL : each.second;
    };
    while (held_.size() > slots_) held_.erase(std::ranges::min_element(held_, {}, worth));
    return misses;
  }

 private:
  size_t slots_;
  double decay_;
  std::map<std::pair<int, int>, double> held_;
};

TEST_P(ExpertCache, MissesAsACacheThatCountsRecentUsesDoes) {
  constexpr int kExperts = 300;
  Rig rig(device(), {.width = 32, .hidden = 32, .count = kExperts, .used = 3, .formats = {q4_0, f32, q4_0}},
          ops::kMaxStepRows);
  for (const int per_layer : {1, 60, 200, kExperts}) {
    const auto cache = rig.cache(per_layer, 3, 0);
    const auto pools = cache->layout().pools();
    ASSERT_EQ(pools.size(), 2);
    const int half_life = cache->bind(0, rig.on_host[0]).first.half_life;
    std::array plain{PlainCache(pools[0].slots.slots, half_life), PlainCache(pools[1].slots.slots, half_life)};
    double misses = 0;
    double plain_misses = 0;
    for (int pass = 0; pass < 50; ++pass) {
      const int rows = std::array{1, 1, 4, ops::kMaxStepRows}[rig.random() % 4];
      const auto chosen = rig.route(rows, rig.random() % 2 == 0 ? 30 : kExperts);
      const ops::Usage usage = rig.run(rig.through(*cache, rows), rows).step.usage;
      EXPECT_EQ(usage.experts, chosen[0].size() + chosen[1].size() + chosen[2].size());
      misses += usage.expert_misses;
      for (int layer = 0; layer < 3; ++layer) {
        for (PlainCache& each : plain) each.age();
        plain_misses += plain.at(layer % 2).use(layer, chosen[layer]);
      }
    }
    EXPECT_NEAR(misses, plain_misses, per_layer == kExperts ? 0 : 0.03 * plain_misses) << per_layer << " a layer";
  }
}

TEST_P(ExpertCache, AnExpertInFrequentUseOutlastsABurstOfOthersButNotForEver) {
  constexpr int kExperts = 300;
  Rig rig(device(), {.width = 32, .hidden = 32, .count = kExperts, .formats = {q4_0}}, ops::kMaxStepRows);
  const auto cache = rig.cache(40, 1, 0);
  const auto misses = [&](int passes, int rows, int reach) {
    unsigned total = 0;
    for (int pass = 0; pass < passes; ++pass) {
      rig.route(rows, reach);
      total += rig.run(rig.through(*cache, rows), rows).step.usage.expert_misses;
    }
    return total;
  };
  EXPECT_EQ(misses(10, 1, 2), 2);
  EXPECT_GT(misses(5, ops::kMaxStepRows, kExperts), 100);
  EXPECT_EQ(misses(1, 1, 2), 0);
  misses(200, ops::kMaxStepRows, kExperts);
  EXPECT_GT(misses(1, 1, 2), 0);
}

TEST(HostShare, TakesWholeMissesFirstAndNoMoreSlotsThanMayBeUnfilled) {
  std::array<std::int32_t, ops::HostShare::kLeans> leans{};
  ops::LoadExperts load{.share = {.least_rows = 16, .most_rows = 64, .leans = leans.data(), .most_unfilled = 8}};
  load.sources[0].first.rows = 64;
  const auto rows = [&](int misses, int unfilled) {
    const ops::HostRows all = load.host_rows_of(misses, unfilled);
    std::vector<int> each;
    for (int index = 0; index < all.misses(); ++index) each.push_back(all.of_miss(index));
    EXPECT_EQ(all.of_miss(all.misses()), 0);
    return each;
  };
  EXPECT_EQ(rows(0, 0), std::vector<int>{});
  EXPECT_EQ(rows(5, 0), (std::vector{64, 64, 32}));
  EXPECT_EQ(rows(5, 7), std::vector{64});
  EXPECT_EQ(rows(5, 9), std::vector<int>{});

  for (int call = 0; call < 9; ++call) {
    load.share.adapt(1, /*host_was_late=*/true);
    load.share.adapt(100, /*host_was_late=*/false);
  }
  EXPECT_EQ(rows(1, 0), std::vector{16});
  EXPECT_EQ(rows(2, 0), std::vector{64});
  EXPECT_EQ(rows(7, 0), std::vector(7, 64));
}

TEST_P(ExpertCache, ChangesNoBitAtAnySizePinningOrShare) {
  constexpr int kLong = ops::kStreamedRows + 3;
  Rig rig(device(), {.normed = true, .formats = {q4_k, iq3_s, q4_k, q4_k}}, kLong);
  for (const int per_layer : {1, 25, 40}) {
    for (const size_t pinned : {0, 2, 4}) {
      for (const std::optional<double> share : {std::optional(0.0), {0.3}, {1.0}, {}}) {
        SCOPED_TRACE(testing::Message() << per_layer << " a layer, " << pinned << " pinned, share "
                                        << share.value_or(-1));
        const auto cache = rig.cache(per_layer, pinned, share);
        for (const int rows : {1, 1, 16, 3, 40, 1, 16, share ? 1 : kLong, 2, 1}) {
          expect_same_bits(rig, *cache, rows, rig.random() % 2 == 0 ? 8 : 40);
        }
        EXPECT_EQ(cache->host_multiplied_bytes() > 0, share != 0.0);
        ASSERT_FALSE(HasFailure());
      }
    }
  }
}

TEST_P(ExpertCache, TheHostGivesTheDevicesBitsInEveryFormat) {
  for (const int width : {96, 512, 2048, 2560}) {
    for (const quant::Format format : quant::all_formats()) {
      if (width % quant::block_values(format) != 0) continue;
      SCOPED_TRACE(testing::Message() << quant::name(format) << " × " << width);
      Rig rig(device(), {.width = width, .hidden = 32, .count = 4, .normed = width == 2048, .formats = {format}}, 3);
      const auto cache = rig.cache(4, 1, 1);
      expect_same_bits(rig, *cache, 3, 4);
      EXPECT_EQ(cache->host_multiplied_bytes() > 0, !quant::is_float(format));
    }
  }
}

TEST_P(ExpertCache, APromptLeavesTheSlotsThatItDoesNotBorrow) {
  constexpr int kRows = ops::kStreamedRows;
  Rig rig(device(), {.width = 32, .hidden = 32, .count = 10, .formats = std::vector(6, q8_0)}, kRows);
  const auto cache = rig.cache(10, 6, 0);
  const auto misses = [&](int rows) {
    rig.route(rows, 10);
    return rig.run(rig.through(*cache, rows), rows).step.usage.expert_misses;
  };
  const auto refill = [&] { return misses(16) + misses(16) + misses(16); };
  EXPECT_EQ(refill(), 60);
  EXPECT_EQ(misses(100), 10);
  EXPECT_EQ(refill(), 10);
  EXPECT_EQ(misses(kRows), 20);
  EXPECT_EQ(refill(), 20);
}

TEST_P(ExpertCache, ChangesNoBitWhoeverHasTheSlotsThatOverlap) {
  constexpr int kLong = ops::kStreamedRows;
  // First a prompt's room ends within the overlap, and then two pools borrow there.
  for (const auto& [second, per_layer] : {std::pair{q4_0, 12}, {q5_0, 24}}) {
    Rig rig(device(), {.formats = {q4_0, second, q4_0, q8_0}, .draft_rows = 2}, kLong);
    for (const auto& [pinned, share] : {std::pair{4, 0.0}, {4, 0.5}, {3, 0.5}, {0, 0.5}}) {
      SCOPED_TRACE(testing::Message() << per_layer << " a layer, " << pinned << " pinned, share " << share);
      const auto cache = rig.cache(per_layer, pinned, share);
      ASSERT_TRUE(cache->layout().has_overlap());
      EXPECT_TRUE(cache->layout().lends_heads_pool());
      const auto run_passes = [&](int prompt) {
        for (const int rows : {16, 2, 16, 2, 16, 2, 2, prompt, 2, 16, 2, 2}) expect_same_bits(rig, *cache, rows, 40);
      };
      run_passes(share == 0 ? kLong : 40);
      cache->let_to(Tenant::model);
      run_passes(share == 0 ? kLong : 40);
      cache->clear();
      run_passes(1);
      cache->let_to(Tenant::head);
      run_passes(1);
      ASSERT_FALSE(HasFailure());
    }
  }
}

TEST_P(ExpertCache, OnlyTheTenantHasTheSlotsThatOverlap) {
  Rig rig(device(), {.width = 64, .formats = {q4_0, q4_0, q8_0}, .draft_rows = 2}, ops::kMaxStepRows);
  for (const size_t pinned : {2, 3}) {
    const auto cache = rig.cache(32, pinned, 0);
    const auto keeps_all = [&](int rows, int reach) {
      unsigned late_misses = 0;
      for (int pass = 0; pass < 320 / rows; ++pass) {
        rig.route(rows, reach);
        const unsigned misses = rig.run(rig.through(*cache, rows), rows).step.usage.expert_misses;
        late_misses += pass < 240 / rows ? 0 : misses;
      }
      return late_misses == 0;
    };
    for (const Tenant tenant : {Tenant::model, Tenant::head}) {
      cache->let_to(tenant);
      EXPECT_EQ(keeps_all(ops::kMaxStepRows, 40), tenant == Tenant::model) << "all the model's experts";
      if (tenant == Tenant::model && pinned == 3) continue;  // the head then reads in place, which counts no misses
      EXPECT_EQ(keeps_all(2, 32), tenant == Tenant::head) << "32 of the head's too";
    }
  }
}

TEST_P(ExpertCache, ASilentHostPoisonsStepsUntilTheCacheIsCleared) {
  Rig rig(device(), {.formats = {q4_k, q4_k}}, 4);
  for (const size_t pinned : {0, 2}) {
    const auto cache = rig.cache(20, pinned, 1);
    const ops::Buffer deserted = device().allocate_shared(sizeof(ops::ExpertCall));
    std::vector<ops::Op> impatient = rig.through(*cache, 4);
    for (ops::Op& op : impatient) {
      if (auto* load = std::get_if<ops::LoadExperts>(&op)) {
        load->patience = std::chrono::milliseconds(1);
        load->desk.call = reinterpret_cast<ops::ExpertCall*>(deserted.get());
      }
    }
    rig.route(4, 40);
    EXPECT_NE(rig.run(impatient, 4).step.poisoned, 0);
    EXPECT_NE(rig.run(rig.through(*cache, 4), 4).step.poisoned, 0) << "its slots were never filled";
    cache->clear();
    expect_same_bits(rig, *cache, 4, 40);
  }
}

}  // namespace
}  // namespace headway::experts
