// Whichever call to the device or for memory fails, each request gets its own tokens, or some of them and an error.

#include <latch>

#include "faults/modes.h"
#include "faults/sabotage.h"
#include "support/fails_with.h"

namespace headway::faults {
namespace {

using namespace engine;

/// The engine is held at its first token until it has them all.
std::vector<Answer> ask_together(Engine& engine, const std::vector<Request>& requests) {
  std::latch all_submitted(1);
  const auto go_on = [&](size_t /*tokens*/) {
    all_submitted.wait();
    return true;
  };
  std::deque<Collector> collectors;
  std::vector<std::unique_ptr<Ticket>> tickets;
  std::vector<Answer> answers;
  tickets.reserve(requests.size());
  for (const Request& request : requests) tickets.push_back(engine.submit(request, collectors.emplace_back(go_on)));
  all_submitted.count_down();
  std::ranges::transform(collectors, std::back_inserter(answers), &Collector::wait);
  return answers;
}

class DeviceFaults : public SettingTest {
 protected:
  void SetUp() override {
    SettingTest::SetUp();
    if (IsSkipped()) return;
    options.ubatch = ops::kMaxStepRows;  // so that a reused prefix changes no bit
    // Between them they take a checkpoint, a mask and the host's sampler, and one waits for a sequence.
    requests = {plain_request(34, 3, 1), plain_request(3, 5, 2), plain_request(2, 3, 3)};
    requests[0].reuse_prefix = true;
    requests[0].marks = {16};
    requests[1].make_guide = HashGuide::maker(1);
    requests[2].host_chain = kTypical;
    Engine engine(random_model("tiny"), options);
    for (const Request& request : requests) expected_.push_back(ask(engine, request));
  }

  /// Returns how many failed.
  int count_failures(Engine& engine) const {
    int failures = 0;
    const std::vector<Answer> answers = ask_together(engine, requests);
    for (size_t i = 0; i < answers.size(); ++i) {
      Answer right = expected_[i];
      if (answers[i].outcome.ending == Ending::failed) {
        ++failures;
        EXPECT_FALSE(answers[i].outcome.error.empty());
        right.tokens.resize(answers[i].tokens.size());
        right.bits.resize(answers[i].bits.size());
      }
      EXPECT_EQ(answers[i].tokens, right.tokens);
      EXPECT_TRUE(answers[i].bits == right.bits);
    }
    return failures;
  }

  void cache_experts() {
    options.caches_experts_on_cpu = true;
    options.expert_cache_per_layer = 8;
    options.cpu_miss_share = 0.5;
  }

  Options options = options_for(GetParam(), 2);
  std::vector<Request> requests;

 private:
  std::vector<Answer> expected_;
};
HEADWAY_IN_EACH_SETTING(DeviceFaults);

TEST_P(DeviceFaults, ALoadFailsWithTheCauseWhereverMemoryRunsOut) {
  cache_experts();
  int spared = 0;
  for (bool has_struck = true; has_struck; spared += 1 + spared / 8) {
    const Sabotage sabotage({Call::allocate, Call::record}, Effect::fail_always, spared);
    const auto failed = support::fails_with([&] { Engine(random_model("tiny"), options); }, "sabotage");
    has_struck = Sabotage::has_struck();
    EXPECT_EQ(static_cast<bool>(failed), has_struck) << spared;
  }
  EXPECT_GT(spared, 20);
}

TEST_P(DeviceFaults, ExpertsThatCannotBePinnedGiveTheSameTokens) {
  cache_experts();
  for (const int spared : {0, 4}) {
    const Sabotage sabotage({Call::pin}, Effect::fail_always, spared);
    Engine engine(random_model("tiny"), options);
    EXPECT_TRUE(Sabotage::has_struck());
    EXPECT_FALSE(std::ranges::find(engine.setup().paths, "pinned_experts", &Path::name)->active);
    EXPECT_EQ(count_failures(engine), 0);
  }
}

TEST_P(DeviceFaults, RefusedAdviceGivesTheSameTokens) {
  const Sabotage sabotage({Call::advise}, Effect::fail_always);
  Engine engine(random_model("tiny"), options);
  EXPECT_EQ(count_failures(engine), 0);
  EXPECT_TRUE(Sabotage::has_struck());
}

TEST_P(DeviceFaults, AfterACallFailsOnceTheNextRequestsAreServed) {
  cache_experts();
  Engine engine(random_model("tiny"), options);
  for (const Call call : {Call::allocate, Call::launch, Call::map, Call::copy}) {
    int failures = 0;
    for (int spared = 0;; spared += call == Call::copy ? 1 + 2 * spared : 1) {
      SCOPED_TRACE(fmt::format("call {} after {}", static_cast<int>(call), spared));
      const Sabotage sabotage({call}, Effect::fail_once, spared);
      const int failed = count_failures(engine);
      EXPECT_EQ(engine.fault(), std::nullopt);
      failures += failed;
      if (Sabotage::has_struck()) continue;
      EXPECT_EQ(failed, 0);
      break;
    }
    EXPECT_GT(failures, 0) << static_cast<int>(call);
    const Sabotage emptying({Call::launch}, Effect::fail_once);  // so that checkpoints are made again
    count_failures(engine);
  }
}

TEST_P(DeviceFaults, ADeadDeviceFailsEveryRequestAndIsReported) {
  for (const int spared : {0, 3, 6, 9}) {
    Engine engine(random_model("tiny"), options);
    const Sabotage sabotage({Call::launch}, Effect::kill_device, spared);
    EXPECT_GT(count_failures(engine), 0);
    EXPECT_EQ(engine.fault(), "the device failed: sabotage: the device is dead; restart the server");
    EXPECT_EQ(count_failures(engine), std::ssize(requests));
  }
}

TEST_P(DeviceFaults, AGraphThatCannotBeUpdatedIsRecordedAgainOrFailsItsStep) {
  options.sequences = 6;
  options.context = 600;
  if (options.drafting.is_on) options.drafting.file = random_head(kWithoutTable);
  // One joins with each step, so all come to decode together, in more shapes than there are graphs.
  const std::vector<Request> crowd(6, plain_request(2, 24, 4));
  Engine engine(random_model(kWithoutTable), options);
  const Answer alone = ask(engine, crowd.front());
  {
    const Sabotage sabotage({Call::update, Call::record}, Effect::fail_always);
    EXPECT_GT(std::ranges::count(ask_together(engine, crowd), "sabotage: a call failed",
                                 [](const Answer& each) { return each.outcome.error; }),
              0);
  }
  const std::uint64_t before = engine.activity().steps.boundary_waits.failed_update;
  const Sabotage sabotage({Call::update}, Effect::fail_always);
  for (const Answer& answer : ask_together(engine, crowd)) EXPECT_TRUE(answer.bits == alone.bits);
  EXPECT_TRUE(Sabotage::has_struck());
  EXPECT_GT(engine.activity().steps.boundary_waits.failed_update, before);
  EXPECT_EQ(engine.fault(), std::nullopt);
}

TEST_P(DeviceFaults, AGraphIsRecordedAgainBehindStepsThatNeedPleRows) {
  Floor floor("tiny", options_for(GetParam(), 6));
  const Sabotage sabotage({Call::update}, Effect::fail_always);
  for (int i = 0; i < 6; ++i) floor.arrive(plain_request(2, 24, 4));
  floor.run_out();
  EXPECT_TRUE(Sabotage::has_struck());
  EXPECT_GT(floor.counts().boundary_waits.failed_update, 0);
  expect_as_alone("tiny", backend(), 32, floor.clients);
}

}  // namespace
}  // namespace headway::faults
