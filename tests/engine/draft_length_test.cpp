#include "engine/draft_length.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <utility>
#include <vector>

namespace headway::engine {
namespace {

/// A made-up machine and text. A plain step takes one second.
struct World {
  double acceptance = 0;
  double draft_cost = 0;
  double noise = 0;  // of a step's time, as a share of it
  double cold = 0;   // what a request's first step takes more; that fades, as when a cache warms up

  /// Seconds for a token at the best fixed length.
  [[nodiscard]] double best(const Drafting& drafting) const {
    double least = 1;
    for (int drafts = std::max(drafting.least, 1); drafts <= drafting.most; ++drafts) {
      least = std::min(least, (1 + draft_cost * drafts) * (1 - acceptance) / (1 - std::pow(acceptance, drafts + 1)));
    }
    return least;
  }
};

/// Seconds for a token, without the noise and the cold. As with overlap, a step is chosen before the last has ended.
double reply(DraftLength& length, const World& world, std::mt19937& random, int tokens = 512) {
  Acceptance own = length.prior();
  std::uniform_real_distribution<double> uniform;
  std::optional<int> in_flight;
  double time = 0;
  int done = 0;
  while (done < tokens) {
    const DraftLength::Choice choice = length.choose(std::array{&std::as_const(own)}, kMaxDrafts);
    length.commit(choice);
    const std::optional<int> drafts = std::exchange(in_flight, choice.drafts);
    if (!drafts) continue;
    int accepted = 0;
    while (accepted < *drafts && uniform(random) < world.acceptance) ++accepted;
    const double cost = 1 + world.draft_cost * *drafts;
    const double factor = (1 + world.noise * (2 * uniform(random) - 1)) * (1 + world.cold * std::exp(-done / 20.0));
    length.note_cost({1, *drafts, StepCosts::Time(cost * factor)});
    length.note_run(own, *drafts, accepted);
    time += cost;
    done += 1 + accepted;
  }
  return time / done;
}

/// Over the first replies of many servers.
double mean_loss(const Drafting& drafting, const World& world, int replies) {
  constexpr int kServers = 40;
  double time = 0;
  for (unsigned seed = 0; seed < kServers; ++seed) {
    std::mt19937 random(seed);
    DraftLength length(drafting);
    for (int i = 0; i < replies; ++i) time += reply(length, world, random);
  }
  return time / (kServers * replies) / world.best(drafting) - 1;
}

TEST(DraftLength, LosesLittleWhereDraftsNeverPay) {
  for (const Drafting& drafting : {Drafting{.most = 3}, Drafting{.most = 7}, Drafting{.most = 4, .least = 3}}) {
    for (const World& world : {World{0, 0.1}, World{0, 0.3}, World{0, 0.7}, World{0.3, 0.7, 0.3}}) {
      SCOPED_TRACE(testing::Message() << drafting.most << " drafts at " << world.draft_cost << ", "
                                      << world.acceptance);
      EXPECT_LT(mean_loss(drafting, world, 1), world.noise == 0 ? 0.02 : 0.028);
      EXPECT_LT(mean_loss(drafting, world, 5), 0.015);
    }
  }
}

TEST(DraftLength, ComesNearTheBestFixedLength) {
  for (const int most : {3, 7}) {
    for (const World& world : {World{0.7, 0.15}, World{0.92, 0.15}, World{0.5, 0.25}, World{0.7, 0.45, 0.4},
                               World{0.7, 0.3, 0.3, 1.5}, World{0.92, 0.6, 0.3, 1.5}}) {
      SCOPED_TRACE(testing::Message() << most << " drafts at " << world.draft_cost << ", " << world.acceptance);
      EXPECT_LT(mean_loss({.most = most}, world, 1), 0.06);
      EXPECT_LT(mean_loss({.most = most}, world, 5), 0.04);
    }
  }
}

TEST(DraftLength, ProbesCostLittleWhereDraftsClearlyPay) { EXPECT_LT(mean_loss({.most = 3}, {0.85, 0.2}, 10), 0.006); }

/// A machine whose steps take longer for each expert that the cache lacks. That begins cold, and follows the text.
struct CachedWorld {
  double acceptance = 0;
  double miss_cost = 0;         // of a row's usual misses, in plain steps without any
  bool keeps_rejected = false;  // whether a rejected draft loads what the token in its place needs
  double wild = 0;              // the share of rejected drafts that miss nearly all their experts

  double reply(DraftLength& length, unsigned seed) const {
    constexpr int kTokens = 512;
    constexpr double kUsualMisses = 75;
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> uniform;
    std::vector<double> misses_at;
    std::vector<bool> is_drafted;
    for (int position = 0; position < kTokens + 2 * kMaxDrafts; ++position) {
      const double drift = 1 + 0.25 * std::sin(position / 30.0 + seed) + 4 * std::exp(-position / 8.0);
      misses_at.push_back(kUsualMisses * drift * (0.5 + uniform(random)));
      is_drafted.push_back(uniform(random) < acceptance);
    }
    Acceptance own = length.prior();
    std::optional<int> in_flight;
    double time = 0;
    int done = 0;
    for (int loaded = 0; done < kTokens;) {
      const DraftLength::Choice choice = length.choose(std::array{&std::as_const(own)}, kMaxDrafts);
      length.commit(choice);
      const std::optional<int> drafts = std::exchange(in_flight, choice.drafts);
      if (!drafts) continue;
      int accepted = 0;
      while (accepted < *drafts && is_drafted[done + accepted]) ++accepted;
      double misses = 0;
      for (loaded = keeps_rejected ? loaded : done; loaded <= done + *drafts; ++loaded) misses += misses_at[loaded];
      for (int row = accepted; row < *drafts; ++row) misses += uniform(random) < wild ? 5 * kUsualMisses : 0;
      const double cost = (1 + 0.24 * *drafts + miss_cost * misses / kUsualMisses) * (0.97 + 0.06 * uniform(random));
      length.note_cost({1, *drafts, StepCosts::Time(cost), static_cast<unsigned>(misses), *drafts - accepted});
      length.note_run(own, *drafts, accepted);
      time += cost;
      done += 1 + accepted;
    }
    return time / done;
  }

  [[nodiscard]] double mean_time(const Drafting& drafting) const {
    constexpr int kServers = 30;
    double time = 0;
    for (unsigned seed = 0; seed < kServers; ++seed) {
      DraftLength length(drafting);
      time += reply(length, seed) / kServers;
    }
    return time;
  }
};

TEST(DraftLength, IsNotMisledByTheMissesOfAnExpertCache) {
  for (const CachedWorld& world : {CachedWorld{0.7, 0.8, true},
                                   {0.7, 0.8, false},
                                   {0.9, 0.8, false},
                                   {0.7, 4, true},
                                   {0.7, 4, false},
                                   {0.3, 0.8, false},
                                   {0, 4, false},
                                   {0.7, 0.8, true, 0.4},
                                   {0.7, 2, true, 0.4},
                                   {0.7, 2, false, 0.4}}) {
    SCOPED_TRACE(testing::Message() << world.acceptance << ", " << world.miss_cost << ", " << world.keeps_rejected);
    std::vector<double> fixed;
    for (int drafts = 0; drafts <= 3; ++drafts) fixed.push_back(world.mean_time({.most = drafts, .adapts = false}));
    const double adapted = world.mean_time({.most = 3});
    EXPECT_LT(adapted, 1.035 * fixed[0]);
    EXPECT_LT(adapted, 1.05 * std::ranges::min(fixed));
  }
}

/// What a head takes from an expert cache.
struct Sharing {
  double borrowed = 0.06;      // what the model's misses grow by while the head has its memory
  double cramped_pass = 0.73;  // in plain steps without misses
  double row_misses = 75;
  bool drops = true;  // whether wrong drafts are unsure ones, which have few misses
};

/// Such a server, whose head has larger experts in a pool of its own. Without that it reads them
/// over the bus, and makes one draft at most. It misses most of them until the pool has filled again.
class SharingServer {
 public:
  SharingServer(const Drafting& drafting, unsigned seed, Sharing sharing = {})
      : sharing_(sharing), length_(drafting), random_(seed) {}

  /// Seconds for a token.
  double reply(double acceptance, int tokens = 512) {
    constexpr double kSwitch = 3;  // with the experts that are lost, and the sketch's copy
    Acceptance own = length_.prior();
    double time = 0;
    int done = 0;
    while (done < tokens) {
      if (head_has_slots_ != length_.wants_slots()) {
        head_has_slots_ = !head_has_slots_;
        warm_passes_ = 0;
        ++switches;
        time += kSwitch;
      }
      const DraftLength::Choice choice = length_.choose(std::array{&std::as_const(own)}, kMaxDrafts, !head_has_slots_);
      length_.commit(choice);
      int accepted = 0;
      while (accepted < choice.drafts && uniform() < acceptance) ++accepted;
      const StepCosts::Step step = take_step(choice.drafts, accepted, done);
      length_.note_cost(step);
      length_.note_run(own, choice.drafts, accepted);
      time += step.time.count();
      done += 1 + accepted;
    }
    return time / done;
  }

  int switches = 0;
  double stall = 0;  // how long every third step is held up, as by a busy disk

 private:
  double uniform() { return std::uniform_real_distribution<double>()(random_); }

  StepCosts::Step take_step(int drafts, int accepted, int position) {
    constexpr double kMiss = 0.015;     // in plain steps without any
    constexpr double kHeadsMiss = 2.7;  // in the model's
    constexpr double kPass = 0.08;
    const double drift = 1 + 0.25 * std::sin(position / 30.0) + 4 * std::exp(-position / 8.0);
    const int dropped = sharing_.drops ? drafts - accepted : 0;
    double misses = 10.0 * dropped;
    for (int row = 0; row <= drafts - dropped; ++row)
      misses += sharing_.row_misses * (head_has_slots_ ? 1 + sharing_.borrowed : 1) * drift * (0.5 + uniform());
    double heads_misses = 0;
    for (int draft = 0; draft < drafts && head_has_slots_; ++draft)
      heads_misses += 2 + 8 * std::exp(-++warm_passes_ / 10.0);
    const double passes =
        drafts * (head_has_slots_ ? kPass : sharing_.cramped_pass) + kMiss * kHeadsMiss * heads_misses;
    const double noise = 0.97 + 0.06 * uniform();
    const double cost = (1 + (0.3 - kPass) * drafts + kMiss * misses + passes) * noise;
    return {.drafts = drafts,
            .time = StepCosts::Time(cost + (stall > 0 && uniform() < 1.0 / 3 ? stall : 0)),
            .misses = static_cast<unsigned>(misses + heads_misses),
            .rejected = drafts - accepted,
            .dropped = dropped,
            .is_cramped = !head_has_slots_,
            .passes = StepCosts::Time(passes * noise),
            .lendable = sharing_.borrowed};
  }

  Sharing sharing_;
  DraftLength length_;
  std::mt19937 random_;
  bool head_has_slots_ = true;
  int warm_passes_ = 0;
};

struct LastReply {
  double time = 0;
  double switches = 0;
};

/// The mean over many servers, each of which gives replies with these acceptances.
LastReply last_reply(const Drafting& drafting, const std::vector<double>& acceptances, Sharing sharing = {}) {
  constexpr int kServers = 100;
  LastReply sum;
  for (unsigned seed = 0; seed < kServers; ++seed) {
    SharingServer server(drafting, seed, sharing);
    double time = 0;
    for (const double acceptance : acceptances) {
      server.switches = 0;
      time = server.reply(acceptance);
    }
    sum = {sum.time + time, sum.switches + server.switches};
  }
  return {sum.time / kServers, sum.switches / kServers};
}

TEST(DraftLength, TheHeadsSlotsSeldomChangeHandsAndComeBackWhenDraftsPay) {
  for (const double acceptance : {0.0, 0.45, 0.55, 0.7, 0.9}) {  // drafts pay from about 0.57 on
    for (const std::vector<double>& replies : {std::vector{acceptance}, {0, acceptance, acceptance}}) {
      SCOPED_TRACE(testing::Message() << acceptance << ", reply " << replies.size());
      std::vector<double> fixed;
      for (int drafts = 0; drafts <= 2; ++drafts)
        fixed.push_back(last_reply({.most = drafts, .adapts = false}, replies).time);
      const LastReply adapted = last_reply({.most = 3}, replies);
      EXPECT_LT(adapted.time, 1.025 * fixed[0]);
      EXPECT_LT(adapted.time, 1.035 * std::ranges::min(fixed));
      EXPECT_LT(adapted.switches, 2);
    }
  }
  EXPECT_EQ(last_reply({.most = 3}, {0}).switches, 1);
}

TEST(DraftLength, LosesLittleWhereTheHeadHasMuchOfASmallCache) {
  for (const bool drops : {false, true}) {
    const Sharing sharing{.borrowed = 0.2, .cramped_pass = 1.6, .row_misses = 170, .drops = drops};
    for (const int replies : {1, 3}) {
      const double plain = last_reply({.most = 0, .adapts = false}, std::vector(replies, 0.0), sharing).time;
      for (const double acceptance : {0.0, 0.45, 0.7, 0.9}) {
        const double adapted = last_reply({.most = 3}, std::vector(replies, acceptance), sharing).time;
        EXPECT_LT(adapted, 1.015 * plain) << drops << ", reply " << replies << ", " << acceptance;
      }
    }
  }
}

TEST(DraftLength, DraftsAgainSoonAfterStepsWereHeldUp) {
  constexpr int kServers = 100;
  constexpr double kAcceptance = 0.75;  // where drafts gain about 5%
  const double plain = last_reply({.most = 0, .adapts = false}, {kAcceptance}).time;
  for (const double stall : {0.0, 3.0, 30.0, 300.0}) {
    for (const int stalled_tokens : {16, 200}) {
      int without_gain = 0;
      for (unsigned seed = 0; seed < kServers; ++seed) {
        SharingServer server({.most = 3}, seed);
        server.stall = stall;
        server.reply(kAcceptance, stalled_tokens);
        server.stall = 0;
        server.reply(kAcceptance);
        without_gain += server.reply(kAcceptance) > 0.99 * plain ? 1 : 0;
      }
      EXPECT_LT(without_gain, 6) << stall << " for " << stalled_tokens << " tokens";
    }
  }
}

/// The longest run of steps without drafts, where none is ever right and steps are held up as `seed` has it.
int longest_pause(unsigned seed, bool is_cramped) {
  std::mt19937 random(seed);
  const double stall = std::pow(10, random() % 4);
  const unsigned first_stalled = random() % 8;
  const unsigned stalled = random() % 12;
  DraftLength length({.most = 3});
  Acceptance own = length.prior();
  int longest = 0;
  int pause = 0;
  for (unsigned step = 0; step < 3000; ++step) {
    const DraftLength::Choice choice = length.choose(std::array{&std::as_const(own)}, kMaxDrafts, is_cramped);
    length.commit(choice);
    const double seconds = 1 + 0.6 * choice.drafts + (step - first_stalled < stalled ? stall : 0);
    length.note_cost({.drafts = choice.drafts, .time = StepCosts::Time(seconds), .is_cramped = is_cramped});
    length.note_run(own, choice.drafts, 0);
    pause = choice.drafts > 0 ? 0 : pause + 1;
    longest = std::max(longest, pause);
  }
  return longest;
}

TEST(DraftLength, GoesOnProbingHoweverLongStepsWereHeldUp) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    EXPECT_LE(longest_pause(seed, false), 200) << seed;
    EXPECT_LE(longest_pause(seed, true), 670) << seed;
  }
}

TEST(DraftLength, WantsTheHeadsSlotsWhileStepsHaveDraftsOfAFixedLength) {
  DraftLength length({.most = 3, .adapts = false});
  const Acceptance own = length.prior();
  const auto steps_until_change = [&](int room) {
    int steps = 0;
    for (const bool before = length.wants_slots(); length.wants_slots() == before && steps < 100; ++steps)
      length.commit(length.choose(std::array{&own}, room));
    return steps;
  };
  EXPECT_TRUE(length.wants_slots());
  EXPECT_EQ(steps_until_change(0), 60);
  EXPECT_EQ(steps_until_change(0), 100);
  EXPECT_EQ(steps_until_change(1), 20);
  EXPECT_EQ(steps_until_change(1), 100);
  EXPECT_EQ(steps_until_change(0), 60);
}

TEST(DraftLength, LendsTheHeadsMemorySoonerTheMoreItIsWorth) {
  const auto steps_until_lent = [](double lendable) {
    DraftLength length({.most = 3});
    const Acceptance never{{{0, 100}}};
    int steps = 0;
    for (int step = 0; length.wants_slots(); ++step) {
      const DraftLength::Choice choice = length.choose(std::array{&never}, kMaxDrafts);
      length.commit(choice);
      const unsigned misses = (step % 2 == 0 ? 90 : 110) * (1 + choice.drafts);
      length.note_cost({.drafts = choice.drafts,
                        .time = StepCosts::Time(1 + choice.drafts + 0.01 * misses),
                        .misses = misses,
                        .lendable = lendable});
      steps += choice.is_probe ? 0 : 1;
    }
    return steps;
  };
  EXPECT_EQ(steps_until_lent(0.01), 60);
  EXPECT_NEAR(steps_until_lent(0.06), 28, 2);  // a step wastes 2.8% of its time
  EXPECT_EQ(steps_until_lent(0.5), 11);
}

TEST(DraftLength, FindsOutWhenDraftsPayAgain) {
  const Drafting drafting{.most = 3};
  const World good{0.8, 0.15};
  double time = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    DraftLength length(drafting);
    reply(length, {0, 0.15}, random);
    time += reply(length, good, random) / 20;
  }
  EXPECT_LT(time, 1.12 * good.best(drafting));
}

TEST(DraftLength, KeepsWithinTheOptionsAndTheRoom) {
  for (const bool adapts : {false, true}) {
    DraftLength length({.most = 5, .least = 2, .adapts = adapts});
    Acceptance own = length.prior();
    for (int step = 0; step < 400; ++step) {
      const int room = step % 8;
      const DraftLength::Choice choice = length.choose(std::array{&std::as_const(own)}, room);
      EXPECT_NE(choice.drafts, 1);
      EXPECT_LE(choice.drafts, std::min(room, 5));
      EXPECT_TRUE(adapts || choice.drafts == (room < 2 ? 0 : std::min(room, 5)));
      length.commit(choice);
      length.note_cost({1, choice.drafts, StepCosts::Time(1 + 0.1 * choice.drafts)});
      length.note_run(own, choice.drafts, step < 200 ? choice.drafts : 0);
    }
  }
}

TEST(DraftLength, UnlikelyDraftsAreDroppedWithAnExpertCacheUnlessTheOptionsSayOtherwise) {
  const auto least = [](const Drafting& asked, bool has_cache) {
    return feasible_drafting({.drafting = asked}, has_cache).least_probability.value_or(0);
  };
  EXPECT_EQ(least({.is_on = true}, true), 0.1F);
  EXPECT_EQ(least({.is_on = true}, false), 0);
  EXPECT_EQ(least({.is_on = true, .least_probability = 0}, true), 0);
  EXPECT_EQ(least({.is_on = true, .adapts = false}, true), 0);
}

TEST(DraftLength, IsCutToWhatAStepHolds) {
  const auto most = [](int asked, int ubatch) {
    const Drafting drafting = feasible_drafting({.ubatch = ubatch, .drafting = {.is_on = true, .most = asked}});
    return drafting.is_on ? drafting.most : -1;
  };
  EXPECT_EQ(most(16, 512), kMaxDrafts);
  EXPECT_EQ(most(5, 4), 3);
  EXPECT_EQ(most(5, 1), -1);
  EXPECT_EQ(most(0, 512), -1);
}

}  // namespace
}  // namespace headway::engine
