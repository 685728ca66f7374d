#include <algorithm>
#include <chrono>
#include <numeric>
#include <span>
#include <thread>

#include "fixture.h"
#include "tolerances.h"

namespace headway::op_test {
namespace {

using namespace std::chrono_literals;

struct Embed : OpTest {
  static void check(const EmbedShape& shape, int prefill_rows = 40) {
    Rig rig(device(), decoding() ? ops::kMaxStepRows : prefill_rows);
    const ops::Embed op = build(rig, shape);
    expect_close(describe(shape), rig, op, single_passes(rig.rows), reference::compute(rig.memory, op, rig.rows),
                 {tolerance::kFloat});
  }
};
HEADWAY_ON_EACH_PATH(Embed);

TEST_P(Embed, EveryFormat) {
  for (const Format format : quant::all_formats()) {
    const int cols = round_up(96, quant::block_values(format));
    check({.format = format, .cols = cols}, 300);
    check({.format = format, .cols = cols, .indexed = false, .per_row = 3, .copies = 2});
  }
}

TEST_P(Embed, RealShapes) {
  check({.format = Format::q4_k, .cols = 2560, .copies = 4});
  check({.format = Format::iq4_nl, .cols = 160, .indexed = false, .per_row = 16});
}

TEST_P(Embed, SameBits) { expect_same_bits(EmbedShape{.format = Format::q5_k, .cols = 512, .copies = 4}); }

/// A Fetch of logits, and a Sample that shows whether they came.
class Fetch : public support::DeviceTest {
 protected:
  static constexpr int kVocabulary = 1001;
  static constexpr Token kBest = 777;
  static constexpr std::uint32_t kSerial = 5;

  struct Shared {
    ops::Flag flag;
    ops::Mailbox mailbox;
    ops::Step step;
    alignas(16) float logits[kVocabulary];
  };

  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    memory_ = std::make_unique<Memory>(device());
    buffer_ = device().allocate_shared(sizeof(Shared));
    step_ = memory_->place(std::vector<ops::Step>{{.serial = kSerial, .parts = {{.rows = 1}}}});
    logits_ = memory_->poisoned<float>(kVocabulary);
    texts_ = {memory_->poisoned<Token>(2), 2};
    sampler_ = memory_->place(std::vector<ops::Sampler>(1));
    device().raise(shared().flag, kSerial - 1);
  }

  Shared& shared() { return *reinterpret_cast<Shared*>(buffer_.get()); }

  ops::Program program(std::chrono::milliseconds patience = 10s) {
    const ops::Batch batch{step_, 1, ops::Phase::decode};
    const ops::Program stages{
        {batch, ops::Fetch{logits_, shared().logits, sizeof(Shared::logits), &shared().flag, patience}},
        {batch, ops::Sample{logits_, kVocabulary, texts_, sampler_, &shared().mailbox}}};
    device().reserve(stages);
    return stages;
  }

  /// The same, after a copy of the step itself.
  ops::Program program_with_step(std::chrono::milliseconds patience = 10s) {
    ops::Program stages = program(patience);
    stages.insert(stages.begin(), {stages[0].batch, ops::Begin{&shared().step}});
    device().reserve(stages);
    return stages;
  }

  ops::Wait await(std::uint32_t serial, std::chrono::milliseconds patience = 20s) {
    return device().await(shared().mailbox.flag, serial, patience);
  }

  void expect_arrived() {
    EXPECT_EQ(await(kSerial), ops::Wait::raised);
    EXPECT_EQ(shared().mailbox.tokens[0], kBest);
    device().synchronize();
    EXPECT_EQ(memory_->read(step_, 1)[0].poisoned, 0U);
    memory_->check_guards();
  }

  void expect_poisoned() {
    EXPECT_EQ(await(kSerial), ops::Wait::aborted);
    device().synchronize();
    EXPECT_EQ(shared().mailbox.flag.value, kSerial + ops::kAborted);
    EXPECT_NE(memory_->read(step_, 1)[0].poisoned, 0U);
    const std::vector<float> logits = memory_->read(logits_, kVocabulary);
    EXPECT_TRUE(is_poison(std::as_bytes(std::span(logits)))) << "something was copied";
  }

  std::unique_ptr<Memory> memory_;
  ops::Buffer buffer_;
  ops::Step* step_ = nullptr;
  float* logits_ = nullptr;
  ops::Texts texts_;
  ops::Sampler* sampler_ = nullptr;
};
HEADWAY_ON_EACH_DEVICE(Fetch);

TEST_P(Fetch, CopiesAnyNumberOfWords) {
  for (const size_t words : {1, 3, 4, 25, 1027, 300'001}) {
    std::vector<std::uint32_t> sent(words);
    std::iota(sent.begin(), sent.end(), 1);
    const ops::Buffer from = device().allocate_shared(words * 4);
    std::ranges::copy(std::as_bytes(std::span(sent)), from.get());
    auto* first = memory_->poisoned<std::uint32_t>(words);
    auto* second = memory_->poisoned<std::uint32_t>(words);
    const ops::Batch batch{step_, 1, ops::Phase::decode};
    const ops::Program stages{{batch, ops::Fetch{first, from.get(), words * 4}},
                              {batch, ops::Fetch{second, first, words * 4}}};
    device().reserve(stages);
    device().run(stages);
    device().synchronize();
    EXPECT_TRUE(memory_->read(first, words) == sent) << words << " words from shared memory";
    EXPECT_TRUE(memory_->read(second, words) == sent) << words << " words from device memory";
  }
  memory_->check_guards();
}

TEST_P(Fetch, PassesAFlagThatIsAlreadyRaised) {
  shared().logits[kBest] = 1;
  device().raise(shared().flag, kSerial);
  device().run(program());
  expect_arrived();
}

TEST_P(Fetch, WaitsForAnotherThread) {
  device().run(program());
  EXPECT_EQ(await(kSerial, 30ms), ops::Wait::timed_out);
  const std::jthread producer([&] {
    shared().logits[kBest] = 1;
    device().raise(shared().flag, kSerial);
  });
  expect_arrived();
}

TEST_P(Fetch, AnAbortPoisonsTheStep) {
  device().run(program());
  EXPECT_EQ(await(kSerial, 10ms), ops::Wait::timed_out);
  device().raise(shared().flag, kSerial + ops::kAborted);
  // Well short of the Fetch's patience.
  EXPECT_EQ(await(kSerial, 5s), ops::Wait::aborted);
  expect_poisoned();
}

TEST_P(Fetch, RunningOutOfPatiencePoisonsTheStep) {
  device().run(program(20ms));
  expect_poisoned();
}

TEST_P(Fetch, TheMailboxTellsWhenAStepRanAndHowLongItWaited) {
  shared().step = {.serial = kSerial, .parts = {{.rows = 1}}};
  device().run(program_with_step(20ms));
  EXPECT_EQ(await(kSerial), ops::Wait::aborted);
  const ops::Mailbox& mailbox = shared().mailbox;
  EXPECT_GE(std::chrono::nanoseconds(mailbox.usage.waited), 20ms);
  EXPECT_GE(mailbox.ended, mailbox.usage.began + mailbox.usage.waited);
  EXPECT_LT(std::chrono::nanoseconds(mailbox.ended - mailbox.usage.began), 20s);
  device().synchronize();
}

TEST_P(Fetch, ASignalGivesTheVerdictWithoutSampling) {
  ops::Program stages = program_with_step(1ms);
  stages.back().op = ops::Signal{&shared().mailbox.flag};
  for (const std::uint32_t serial : {kSerial - 1, kSerial}) {
    shared().step = {.serial = serial};
    device().run(stages);
    EXPECT_EQ(await(serial), serial == kSerial ? ops::Wait::aborted : ops::Wait::raised);
    device().synchronize();
  }
}

TEST_P(Fetch, AGraphIsUpdatedWhileAnotherWaits) {
  auto* values = memory_->place(std::vector<std::int32_t>{1, 2, 0});
  const auto copy = [&](int from) { return ops::Stage{{}, ops::Fetch{values + 2, values + from, sizeof *values}}; };
  const auto graph = device().record({copy(0), copy(0)});
  device().run(program());
  EXPECT_TRUE(graph->update({copy(0), copy(1)}));
  graph->launch();
  shared().logits[kBest] = 1;
  device().raise(shared().flag, kSerial);
  expect_arrived();
  EXPECT_EQ(memory_->read(values, 3)[2], 2);
  EXPECT_FALSE(graph->update({copy(0)}));
  EXPECT_NO_THROW(device().check());
}

TEST_P(Fetch, OneGraphServesEveryStepAndOutlivesAnAbort) {
  const auto graph = device().record(program_with_step());
  for (Token best = 1; best <= 6; ++best) {
    const std::uint32_t serial = kSerial + best;
    const bool aborts = best == 3;
    shared().step = {.serial = serial, .parts = {{.rows = 1}}};
    graph->launch();
    shared().logits[best] = static_cast<float>(best);
    device().raise(shared().flag, aborts ? serial + ops::kAborted : serial);
    EXPECT_EQ(await(serial), aborts ? ops::Wait::aborted : ops::Wait::raised) << "step " << best;
    EXPECT_TRUE(aborts || shared().mailbox.tokens[0] == best) << "step " << best;
  }
  device().synchronize();
}

}  // namespace
}  // namespace headway::op_test
