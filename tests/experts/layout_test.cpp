#include "experts/layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <utility>

namespace headway::experts {
namespace {

using enum quant::Format;

constexpr int kUsed = 10;
constexpr int kExperts = 512;

std::vector<ops::Experts> layers_in(const std::vector<quant::Format>& formats) {
  std::vector<ops::Experts> layers;
  for (const quant::Format format : formats) {
    const ops::ExpertMatrices each{{.format = format, .cols = 256, .rows = 256}};
    layers.push_back({.count = kExperts, .used = kUsed, .gate = each, .up = each, .down = each});
  }
  return layers;
}

std::pair<int, int> overlapping_slots(const Layout& layout) {
  const auto size = [&](Tenant tenant) { return static_cast<int>(layout.overlap(tenant).size()); };
  return {size(Tenant::model), size(Tenant::head)};
}

TEST(ExpertLayout, EveryLayerGainsAlikeFromTheHeadsPool) {
  // A block has 18, 22 and 34 bytes in these formats, so 190 of the head's slots hold 85 for each other layer.
  const Layout layout(layers_in({q4_0, q4_0, q4_0, q5_0, q8_0}), 190, {.rows = 4});
  EXPECT_EQ(layout.pools()[0].slots.borrowed_slots, 3 * 85);
  EXPECT_EQ(layout.pools()[1].slots.borrowed_slots, 85);
  EXPECT_EQ(overlapping_slots(layout), std::pair(4 * 85, 190));
  EXPECT_TRUE(layout.lends_heads_pool());
}

TEST(ExpertLayout, APoolThatHasMoreThanItsShareBorrowsNothing) {
  const Layout layout(layers_in({q4_0, q4_0, q4_0, q5_0, q8_0}), 90, {.rows = 1});
  EXPECT_EQ(layout.pools()[0].slots.borrowed_slots, 90 * 34 / 18);
  EXPECT_EQ(layout.pools()[1].slots.slots, (ops::kMaxStepRows + 1) * kUsed);
}

TEST(ExpertLayout, AHeadKeepsWhatTheModelHasNoUseForOrElseHasARefuge) {
  const std::vector layers = layers_in({q4_0, q4_0, q8_0});
  const Layout ample(layers, kExperts - 17, {.rows = 3});
  EXPECT_EQ(overlapping_slots(ample), std::pair(2 * 17, 18));
  EXPECT_FALSE(ample.lends_heads_pool());
  const Layout small(layers, 100, {.rows = 3});
  EXPECT_TRUE(small.lends_heads_pool());
  EXPECT_EQ(small.heads_refuge().slots, 3 * kUsed);
  EXPECT_EQ(small.heads_refuge().first_slot, small.pools().back().slots.first_slot);
}

TEST(ExpertLayout, TheHeadsMemoryIsLentUnlessAPromptsRoomsWouldReachIt) {
  constexpr size_t kTenExperts = 10 * 3 * 256 * 256 * 18 / 32;
  const std::vector layers = layers_in({q4_0, q4_0, q4_0, q4_0});
  const Layout layout(layers, 300, {1, kTenExperts});
  EXPECT_EQ(overlapping_slots(layout), std::pair(10, 0));
  EXPECT_EQ(layout.lent_bytes(), kTenExperts);
  EXPECT_EQ(Layout(layers, 100, {1, kTenExperts}).lent_bytes(), 0);
  EXPECT_EQ(Layout(layers, kExperts, {1, kTenExperts}).lent_bytes(), 0);
}

TEST(ExpertLayout, TheHeadsCacheAndWeightsAreLentOnlyIfThatIsWorthHavingThemOnTheHost) {
  constexpr size_t kExpert = 3 * 256 * 256 * 18 / 32;
  const auto lent_slots = [](size_t cache, size_t weights) {
    const HeadNeeds head{1, (cache + weights + 5) * kExpert, cache * kExpert, weights * kExpert};
    const Layout layout(layers_in({q4_0, q4_0, q4_0, q4_0}), 250, head);
    EXPECT_EQ(layout.lent_bytes(), layout.overlap(Tenant::model).size() * kExpert);
    return overlapping_slots(layout).first;
  };
  EXPECT_EQ(lent_slots(19, 9), 5);
  EXPECT_EQ(lent_slots(19, 11), 16);
  EXPECT_EQ(lent_slots(21, 9), 35);
}

TEST(ExpertLayout, WhatIsLentCountsByEachLayersSlots) {
  constexpr size_t kExpert = 3 * 256 * 256 * 18 / 32;
  // The layer with a pool to itself has far more than its share, and gets nothing.
  const Layout layout(layers_in({q4_0, q4_0, q4_0, q4_0, q4_0, q4_0, q4_0, q8_0, q4_0}), 120, {0, 24 * kExpert});
  EXPECT_EQ(overlapping_slots(layout).first, 24);
  EXPECT_DOUBLE_EQ(layout.overlap_share(), 8.0 * 24 / 960 / 9);
}

TEST(ExpertLayout, ASecondRoomNeverKeepsTheHeadsMemoryFromBeingLent) {
  const std::vector layers = layers_in({q4_0, q4_0, q4_0, q4_0, q8_0});
  for (int per_layer = kExperts / 4; per_layer < kExperts; ++per_layer) {
    const Layout layout(layers, per_layer, {1, 1 << 20});
    EXPECT_EQ(layout.lent_bytes(), 1 << 20) << per_layer;
    EXPECT_EQ(layout.has_two_rooms(), per_layer >= kExperts / 2) << per_layer;
  }
}

TEST(ExpertLayout, LayersThatShareAPoolMayHavePartOfAnExpert) {
  EXPECT_EQ(Layout(layers_in({q4_0, q4_0, q4_0, q4_0}), 100.8).pools().front().slots.slots, 403);
}

TEST(ExpertLayout, NothingOverlapsWithoutAGain) {
  const std::vector layers = layers_in({q4_0, q4_0, q8_0});
  EXPECT_FALSE(Layout(layers, 200).has_overlap()) << "there is no head";
  EXPECT_FALSE(Layout(layers, kExperts, {1}).has_overlap()) << "every expert has a slot";
  EXPECT_FALSE(Layout(layers_in({q4_0, q8_0, q8_0}), 200, {1}).has_overlap()) << "the head is in a pool of the model's";
}

void expect_sound(const Layout& layout, Tenant absent, const HeadNeeds& head) {
  const size_t head_start = layout.offsets().head_memory;
  const size_t head_end =
      absent == Tenant::model || layout.lent_bytes() == 0 ? head_start + head.bytes : layout.offsets().lendable;
  const std::vector<int> closed = layout.overlap(absent);
  const int room_places = layout.spare(1, /*streams=*/true).first_place;  // 0 with one room
  int slot = 0;
  std::multimap<int, int> ends;  // of the open slots, by their places
  for (const auto& [pool, layers, slack] : layout.pools()) {
    ASSERT_EQ(pool.first_slot, slot);
    int open = 0;
    for (int index = 0; index < pool.slots; ++index, ++slot) {
      if (std::ranges::binary_search(closed, slot)) continue;
      ++open;
      const int place = pool.place_of(slot);
      const int end_place = place + pool.slot_places;
      ends.emplace(place, end_place);
      ASSERT_TRUE(head_start == head_end || end_place * ops::kPlaceBytes <= head_start ||
                  place * ops::kPlaceBytes >= head_end)
          << "slot " << slot;
      ASSERT_TRUE(place >= room_places || slot < layout.spare(0, false).lent_slots) << "slot " << slot;
      ASSERT_TRUE(place >= 2 * room_places || slot < layout.spare(0, true).lent_slots) << "slot " << slot;
    }
    const bool is_heads = &pool == &layout.pools().back().slots;
    if (is_heads && absent == Tenant::head && layout.lends_heads_pool()) continue;
    EXPECT_GE(open, (is_heads ? head.rows : ops::kMaxStepRows) * kUsed + slack);
    EXPECT_GE(slack, kUsed);
  }
  int end_place = 0;
  for (const auto& [place, end] : ends) ASSERT_GE(place, std::exchange(end_place, end));
  const size_t between =
      head_start < layout.cached_bytes() || layout.lent_bytes() > 0 ? round_up(head.bytes, ops::kPlaceBytes) : 0;
  EXPECT_LE(end_place * ops::kPlaceBytes, layout.cached_bytes() + between);
  EXPECT_LE(head_start + head.bytes, layout.offsets().ledger);
  EXPECT_GE(head_start, head.bytes > 0 ? 2 * ops::kPlaceBytes * room_places : 0);
  EXPECT_GE(layout.offsets().leans - layout.offsets().tickets, slot * sizeof(std::uint64_t));
}

TEST(ExpertLayout, OpenSlotsLieApartHoldAStepAndAreLentIfAPromptCoversThem) {
  std::mt19937 random(1);
  int overlaps = 0;
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    std::vector<quant::Format> formats(1 + random() % 8);
    for (quant::Format& format : formats) format = std::array{q4_0, q4_0, q5_0, q6_k}[random() % 4];
    formats.push_back(random() % 4 == 0 ? q2_k : q8_0);
    const size_t cache_bytes = random() % 4 << 20;
    const size_t weight_bytes = random() % 4 << 19;
    const HeadNeeds head{static_cast<int>(1 + random() % 8), cache_bytes + weight_bytes + random() % 3 * 1'000'003,
                         cache_bytes, weight_bytes};
    const double per_layer = 1 + static_cast<double>(random() % (4 * kExperts)) / 4;
    const Layout layout(layers_in(formats), per_layer, head);
    EXPECT_LE(layout.bytes(), Layout(layers_in(formats), per_layer + 0.25, head).bytes());
    overlaps += layout.has_overlap() ? 1 : 0;
    for (const Tenant absent : {Tenant::head, Tenant::model}) expect_sound(layout, absent, head);
  }
  EXPECT_GT(overlaps, 100);
}

}  // namespace
}  // namespace headway::experts
