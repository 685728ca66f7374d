#include "engine/engine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <set>
#include <thread>

#include "engine/asking.h"
#include "engine/stand_ins.h"
#include "support/fails_with.h"

namespace headway::engine {
namespace {

using models::LazyMode;
using models::LoadMode;

using Serving = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(Serving);

/// Every combination for Flash Next; for the others, each setting at least once.
std::vector<Options> combinations(support::Backend backend, bool every) {
  std::vector<Options> all;
  int number = 0;
  for (const bool overlap : {false, true}) {
    for (const bool prefetch : {false, true}) {
      for (const LoadMode load_mode : {LoadMode::mmap, LoadMode::none, LoadMode::mlock}) {
        for (const LazyMode lazy_mode : {LazyMode::automatic, LazyMode::on, LazyMode::off}) {
          if (const int own = number++; !every && own != 2 && own != 24 && own != 31) continue;
          Options& options = all.emplace_back(options_for(backend, overlap));
          options.ple_prefetch = prefetch;
          options.load_mode = load_mode;
          options.lazy_mode = lazy_mode;
        }
      }
    }
  }
  return all;
}

TEST_P(Serving, TokensAreTheSameWithEveryFlagAndMode) {
  const std::vector<Token> prompt = random_tokens(41, 1);
  for (const std::string& preset : kPresets) {
    std::set<std::vector<Token>> greedy;
    std::set<std::vector<Token>> seeded;
    for (const Options& options : combinations(backend(), preset == "tiny")) {
      Engine engine(random_model(preset), options);
      greedy.insert(ask(engine, {prompt, 12, kGreedy, false}).tokens);
      seeded.insert(ask(engine, {prompt, 12, kSeeded, false}).tokens);
    }
    EXPECT_EQ(greedy.size(), 1) << preset;
    EXPECT_EQ(seeded.size(), 1) << preset;
    EXPECT_EQ(seeded.begin()->size(), 12) << preset;
    EXPECT_NE(greedy, seeded) << preset;
  }
}

TEST_P(Serving, ProbabilitiesAreTheSameWhereverTheExpertsLie) {
  using enum models::LoadMode;
  const Request request{.prompt = random_tokens(41, 1), .max_tokens = 12, .sampling = kSeeded, .likeliest = 4};
  for (const char* preset : {"tiny", "tiny-qwen35moe"}) {
    Options options = options_for(backend());
    Engine resident(random_model(preset), options);
    const Answer want = ask(resident, request);
    EXPECT_EQ(resident.activity().steps.experts, 0);

    options.caches_experts_on_cpu = options.decode_overlap = true;
    size_t half = 0;
    for (const gguf::TensorInfo& tensor : random_model(preset).tensors())
      half += tensor.name.ends_with("_exps.weight") ? tensor.bytes / 2 : 0;
    int round = 0;
    for (const std::optional<size_t> pinned : {std::optional<size_t>(), {half}, {1}}) {
      for (const std::optional<double> share : {std::optional<double>(), {0.0}, {1.0}}) {
        SCOPED_TRACE(testing::Message() << preset << ", round " << round);
        options.pinned_expert_bytes = pinned;
        options.cpu_miss_share = share;
        options.expert_cache_per_layer = round % 2 == 0 ? 1 : 7;
        options.load_mode = std::array{mmap, none, mlock, mmap}[round++ % 4];
        Engine engine(random_model(preset), options);
        EXPECT_TRUE(ask(engine, request).bits == want.bits);
        EXPECT_GT(engine.activity().steps.expert_misses, 0);
        EXPECT_EQ(engine.activity().cpu_expert_bytes > 0, share != 0.0);
        EXPECT_EQ(std::ranges::find(engine.setup().paths, "pinned_experts", &Path::name)->active, !pinned);
      }
    }
  }
}

TEST_P(Serving, AConversationGoesOnAlikeHoweverItsTurnEnded) {
  const std::vector<Token> prompt = random_tokens(35, 2);
  constexpr int kTurn = 6;
  for (const std::string& preset : kPresets) {
    std::set<std::vector<std::uint32_t>> second_turns;
    for (const bool overlap : {false, true}) {
      Engine engine(random_model(preset), options_for(backend(), overlap));
      for (const Ending ending : {Ending::token_limit, Ending::stopped}) {
        const bool stops = ending == Ending::stopped;
        const Answer first = ask(engine, {prompt, stops ? 100 : kTurn, kSeeded, false}, stops ? kTurn : SIZE_MAX);
        EXPECT_EQ(first.outcome.ending, ending);
        EXPECT_EQ(first.outcome.discarded_steps, overlap && stops ? 1 : 0);

        const std::vector<Token> next = joined(joined(prompt, first.tokens), random_tokens(20, 3));
        const Answer second = ask(engine, {.prompt = next, .max_tokens = 8, .sampling = kSeeded, .likeliest = 3});
        EXPECT_EQ(second.outcome.reused_tokens, std::ssize(prompt) + kTurn - 1) << preset;
        EXPECT_EQ(second.outcome.computed_tokens, 21) << preset;
        second_turns.insert(second.bits);
      }
    }
    EXPECT_EQ(second_turns.size(), 1) << preset;
  }
}

TEST_P(Serving, ACancelLeavesTheStateOfAStopAtTheSameToken) {
  const std::vector<Token> prompt = random_tokens(20, 4);
  Engine engine(random_model("tiny"), options_for(backend(), true));
  std::promise<void> started;
  Collector cancelled([&](size_t count) {
    if (count == 2) started.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // leaves time to cancel before the context is full
    return true;
  });
  auto ticket = engine.submit({prompt, {}, kSeeded}, cancelled);
  started.get_future().wait();
  ticket.reset();
  const Answer partial = cancelled.wait();
  ASSERT_EQ(partial.outcome.ending, Ending::cancelled);
  EXPECT_EQ(partial.outcome.discarded_steps, 1);

  const Request retry{joined(prompt, partial.tokens), 10, kSeeded};
  const Answer resumed = ask(engine, retry);
  EXPECT_EQ(resumed.outcome.computed_tokens, 1);
  const int all = static_cast<int>(partial.tokens.size()) + 10;
  EXPECT_EQ(ask(engine, {prompt, all, kSeeded, false}).tokens, joined(partial.tokens, resumed.tokens));
}

TEST_P(Serving, ActivityCanBeWatchedWhileRequestsRun) {
  Engine engine(random_model("tiny"), options_for(backend(), true));
  EXPECT_EQ(engine.setup().device_memory_bytes > 0, backend() != support::Backend::cpu);
  EXPECT_EQ(engine.setup().driver.starts_with("CUDA "), backend() != support::Backend::cpu);
  const std::jthread watcher([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) EXPECT_LE(engine.activity().steps.discarded, 1);
  });

  std::promise<void> started;
  std::promise<void> release;
  Collector first([&](size_t count) {
    if (count < 5) return true;
    started.set_value();
    release.get_future().wait();
    return false;
  });
  Collector second;
  const auto running = engine.submit({random_tokens(40, 1)}, first);
  const auto waiting = engine.submit({random_tokens(10, 2), 3}, second);
  started.get_future().wait();
  const Activity midway = engine.activity();
  release.set_value();
  second.wait();
  EXPECT_EQ(midway.running_requests, 1);
  EXPECT_EQ(midway.waiting_requests, 1);
  EXPECT_EQ(midway.steps.queued, 5);

  const Activity after = engine.activity();
  EXPECT_EQ(after.waiting_requests, 0);
  EXPECT_EQ(after.requests.computed_tokens, 40 + 10);
  EXPECT_EQ(after.requests.generated_tokens, 5 + 3);
  EXPECT_EQ(after.steps.queued, 5 + 2);
  EXPECT_EQ(after.steps.discarded, 1);
}

TEST_P(Serving, ACancelledRequestInTheQueueNeverRuns) {
  Engine engine(random_model("tiny-llama"), options_for(backend()));
  std::promise<void> release;
  Collector first([&](size_t) {
    release.get_future().wait();
    return false;
  });
  Collector second;
  const auto running = engine.submit({{1, 2, 3}}, first);
  engine.submit({{4, 5}}, second).reset();
  release.set_value();
  const Answer withdrawn = second.wait();
  EXPECT_EQ(withdrawn.outcome.ending, Ending::cancelled);
  EXPECT_TRUE(withdrawn.tokens.empty());
  EXPECT_EQ(first.wait().outcome.ending, Ending::stopped);
}

TEST_P(Serving, OnlyAModelWithoutRecurrentStateIsCutBack) {
  const std::vector<Token> shared = random_tokens(40, 5);
  for (const std::string& preset : kPresets) {
    Engine engine(random_model(preset), options_for(backend(), true));
    const Request edited{joined(shared, {7, 8, 9}), 8, kSeeded};
    const Answer fresh = ask(engine, edited);
    ask(engine, {joined(shared, {1, 2, 3}), 8, kSeeded, false});
    const Answer again = ask(engine, edited);
    EXPECT_EQ(again.outcome.reused_tokens, preset == "tiny-llama" || preset == "tiny-gemma4" ? 40 : 0) << preset;
    EXPECT_EQ(again.tokens, fresh.tokens) << preset;
  }
}

TEST_P(Serving, GenerationEndsWhereTheContextDoes) {
  for (const bool overlap : {false, true}) {
    Engine engine(random_model("tiny"), options_for(backend(), overlap));
    const Answer answer = ask(engine, {random_tokens(195, 6), 1000});
    EXPECT_EQ(answer.outcome.ending, Ending::context_full);
    EXPECT_EQ(answer.tokens.size(), 5);
    EXPECT_TRUE(ask(engine, {random_tokens(10, 7), 0}).tokens.empty());
  }
}

TEST_P(Serving, AFailedRequestDoesNotHarmTheNext) {
  Engine engine(random_model("tiny"), options_for(backend(), true));
  const Request request{random_tokens(20, 8), 8, kSeeded};
  const Answer before = ask(engine, request);
  Collector failing([](size_t count) { return count < 3 ? true : throw Error("the listener broke"); });
  const auto ticket = engine.submit(request, failing);
  const Outcome outcome = failing.wait().outcome;
  EXPECT_EQ(outcome.ending, Ending::failed);
  EXPECT_EQ(outcome.error, "the listener broke");
  EXPECT_EQ(ask(engine, request).tokens, before.tokens);
  EXPECT_FALSE(engine.fault());
}

TEST(Requests, BadOnesAreRefusedAtOnce) {
  Engine engine(random_model("tiny-llama"), options_for(support::Backend::cpu));
  EXPECT_FAILS_WITH(ask(engine, {}), "empty");
  EXPECT_FAILS_WITH(ask(engine, {{1, 1024}}), "token 1024 is outside");
  EXPECT_FAILS_WITH(ask(engine, {{-1}}), "token -1 is outside");
  EXPECT_FAILS_WITH(ask(engine, {.prompt = {1}, .biases = {{5000, 1}}}), "token 5000 is outside");
  EXPECT_FAILS_WITH(ask(engine, {.prompt = {1}, .likeliest = 129}), "0 to 128 tokens, not 129");
  EXPECT_FAILS_WITH(ask(engine, {random_tokens(200, 9)}), "(200 tokens) exceeds the available context size");
}

size_t bytes_mapped_from(const gguf::ModelFile& file) {
  std::ifstream maps("/proc/self/maps");
  size_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(file.path().parent_path().string() + "/") == std::string::npos) continue;
    bytes += std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  return bytes;
}

TEST_P(Serving, OnlyALazyTableStaysInTheFileWhenWeightsAreRead) {
  const gguf::ModelFile& file = random_model("tiny");
  const gguf::TensorInfo& table = *file.find("per_layer_token_embd.weight");
  ASSERT_GT(std::ranges::count(file.tensors(), table.file, &gguf::TensorInfo::file), 1) << "it must share its shard";
  Options options = options_for(backend());
  options.load_mode = LoadMode::none;
  options.ple_prefetch = true;
  {
    const Engine engine(file, options);
    EXPECT_EQ(bytes_mapped_from(file), 0);
  }
  options.lazy_mode = LazyMode::on;
  const Engine engine(file, options);
  EXPECT_GE(bytes_mapped_from(file), table.bytes);
  EXPECT_LT(bytes_mapped_from(file), table.bytes + 2 * static_cast<size_t>(sysconf(_SC_PAGESIZE)));
}

TEST(Loading, ProgressCoversAResidentTable) {
  const gguf::ModelFile& file = random_model("tiny");
  std::vector<double> shares;
  const Engine engine(file, options_for(support::Backend::cpu), [&](double share) { shares.push_back(share); });
  const double table = static_cast<double>(file.find("per_layer_token_embd.weight")->bytes) / file.total_bytes();
  EXPECT_TRUE(std::ranges::is_sorted(shares));
  EXPECT_EQ(shares.back(), 1);
  EXPECT_DOUBLE_EQ(shares[shares.size() - 2], 1 - table);
}

}  // namespace
}  // namespace headway::engine
