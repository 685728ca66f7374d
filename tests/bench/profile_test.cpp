#include "bench/device/profile.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "bench/device/products.h"
#include "bench/device/profile_report.h"
#include "bench/device/rehearsal.h"
#include "engine/stand_ins.h"
#include "support/evaluator.h"

namespace headway::bench {
namespace {

using Counts = std::map<std::string_view, int>;

/// A device on which stage i takes i + 1, but a stamp costs 50, and slows the two stages after it by 700 and 30.
std::vector<double> imagine(const std::vector<Window>& run) {
  std::vector<double> seconds;
  for (const auto& [first, end] : run) {
    double taken = 50 + 700 + (end - first > 1 ? 30 : 0);
    for (size_t stage = first; stage < end; ++stage) taken += static_cast<double>(stage + 1);
    seconds.push_back(taken);
  }
  return seconds;
}

Laps::Times imagine(const Laps& laps) {
  std::vector<std::vector<double>> seconds;
  for (const std::vector<Window>& run : laps.runs()) seconds.push_back(imagine(run));
  return laps.resolve(seconds);
}

TEST(Laps, TakeTheCostOfStampsOutOfAllButTheFirstStages) {
  for (size_t lead = 2; lead <= kMaxLead; ++lead) {
    for (const size_t stages : {3, 8, 9, 10, 401}) {
      const Laps::Times times = imagine(Laps(stages, lead));
      for (size_t stage = 2; stage < stages; ++stage) ASSERT_EQ(times.stages[stage], stage + 1) << lead;
      EXPECT_EQ(std::reduce(times.stages.begin(), times.stages.end()), times.whole);
    }
  }
}

TEST(Laps, ShowInTheirSumThatTheLeadIsTooShort) {
  for (const size_t lead : {0, 1}) {
    const Laps::Times times = imagine(Laps(20, lead));
    EXPECT_GT(std::reduce(times.stages.begin(), times.stages.end()), 1.5 * times.whole);
  }
}

TEST(Laps, NeedFewRunsAndKeepStampsOutOfWindows) {
  for (size_t lead = 0; lead <= kMaxLead; ++lead) {
    const Laps laps(401, lead);
    EXPECT_LE(laps.runs().size(), 2 * lead + 2);
    EXPECT_EQ(std::ranges::count(laps.runs(), std::vector<Window>{{0, 401}}), 1);
    for (const std::vector<Window>& run : laps.runs()) {
      for (size_t i = 1; i < run.size(); ++i) ASSERT_LE(run[i - 1].end, run[i].first);
    }
  }
}

TEST(StageWork, CountsEachChosenExpertOnce) {
  const std::byte weights{};
  const ops::ExpertMatrices each{{&weights, quant::Format::q8_0, 32, 10}};
  const ops::Experts op{.count = 4, .used = 2, .gate = each, .up = each, .down = each};
  const Work work = count_work({{nullptr, 2}, op}, 0, std::vector<float>{9, 0, 5, 1, /**/ 0, 1, 5, 1}).work;
  EXPECT_EQ(work.bytes, 3 * 3 * 340);  // experts 0, 1 and 2
  EXPECT_EQ(work.operations, 2 * 2 * 3 * 2 * 320);
}

TEST(StageWork, CountsThePositionsThatAttentionSees) {
  const float queries = 0;
  const std::int32_t blocks = 0;
  ops::Attention op{
      .queries = &queries, .heads = 4, .kv_heads = 2, .head_size = 64, .value_cache = {quant::Format::q8_0}};
  const auto seen = [&](int rows, int parts) {
    const Work work = count_work({{nullptr, rows, ops::Phase::decode, parts}, op}, 1000).work;
    return std::pair(work.bytes / (2 * (128 + 68)), work.operations / (4 * 4 * 64));
  };
  EXPECT_EQ(seen(3, 3), std::pair(3003.0, 3003.0));
  EXPECT_EQ(seen(2, 1), std::pair(1002.0, 2003.0));
  op.window = 48;
  EXPECT_EQ(seen(2, 1), std::pair(49.0, 96.0));
  op.window = 0;
  op.blocks = &blocks;
  op.keep = 8;
  EXPECT_EQ(seen(1, 1), std::pair(33.0, 33.0));
}

TEST(ProfileReport, SetsTheStagesBesideTheWholeAndThePeaks) {
  const StageWork product{{4e6, 16e6}, {quant::Format::q4_k}};
  const PassProfile pass{.rows = 1,
                         .stages = {{"Mixer", product}, {"Sampling"}, {"Mixer", product}},
                         .rounds = {{{1e-3, 1e-3, 3e-3}, 4e-3}, {{2e-3, 1e-3, 2e-3}, 4e-3}, {{9, 1e-3, 9}, 9}}};
  const Reports reports =
      report_profile({.model = "<m>", .stand_in = true, .bytes = {8e9}, .operations = {80e9}, .passes = {pass}});
  const auto json = nlohmann::json::parse(reports.json)["passes"][0];
  const auto& mixer = json["kinds"][0];
  EXPECT_EQ(mixer["count"], 2);
  EXPECT_EQ(mixer["formats"][0], "Q4_K");
  EXPECT_DOUBLE_EQ(mixer["seconds"], 4e-3);
  EXPECT_DOUBLE_EQ(mixer["of_peak_bandwidth"], 0.25);
  EXPECT_DOUBLE_EQ(mixer["of_peak_arithmetic"], 0.1);
  EXPECT_TRUE(json["kinds"][1]["of_peak_bandwidth"].is_null());
  EXPECT_DOUBLE_EQ(json["sum"]["seconds"], 5e-3);
  EXPECT_DOUBLE_EQ(json["whole"]["seconds"], 4e-3);
  for (const std::string& report : {reports.text, reports.html}) {
    for (const char* part : {"125.0%", "25.0%", "(stand-in figures)"}) EXPECT_NE(report.find(part), std::string::npos);
  }
  EXPECT_EQ(reports.html.find("<m>"), std::string::npos);
}

class Profiling : public support::DeviceTest {
 protected:
  static Options options_for(const std::string& preset, std::vector<int> rows) {
    Options options{.model = engine::random_model(preset).path(),
                    .workload = {.prompt_tokens = 20, .output_tokens = 4, .repeats = 1},
                    .device_work = {.rows = std::move(rows), .peak_bytes = 1, .peak_operations = 1},
                    .engine = engine::options_for(backend())};
    options.engine.context.reset();
    return options;
  }

  static Counts count_kinds(const PassProfile& pass) {
    Counts counts;
    for (const PassProfile::Stage& stage : pass.stages) ++counts[stage.kind];
    return counts;
  }
};
HEADWAY_ON_EACH_DEVICE(Profiling);

TEST_P(Profiling, PutsAWaitInItsOwnWindows) {
  const ops::Buffer step = device().allocate(sizeof(ops::Step));
  const ops::Buffer flag = device().allocate_shared(sizeof(ops::Flag));
  auto* never = new (flag.get()) ops::Flag{.value = 1};
  const ops::Stage quick{{reinterpret_cast<ops::Step*>(step.get()), 1}, ops::Fetch{step.get(), step.get()}};
  ops::Stage slow = quick;
  slow.op = ops::Fetch{step.get(), step.get(), 0, never, std::chrono::milliseconds(10)};
  const std::vector seconds = Stopwatch(device(), {quick, slow, quick}, {{0, 1}, {1, 2}, {2, 3}, {0, 3}}).run();
  EXPECT_GE(seconds[1], 0.01);
  EXPECT_NEAR(seconds[0] + seconds[1] + seconds[2], seconds[3], 1e-9);
}

TEST_P(Profiling, TimesAllOfAMatrixThatGoesInPieces) {
  const auto own = engine::open_device(engine::options_for(backend()));
  const std::vector times = time_products(*own, std::vector{quant::Format::iq1_s}, std::vector{1, 17}, {13, 256}, 1);
  const double rows = (13 << 20) / 50;  // NOLINT(bugprone-integer-division): whole rows
  EXPECT_EQ(times[0].work.bytes, 50 * rows);
  EXPECT_EQ(times[0].work.operations, 2 * 256 * rows);
  EXPECT_EQ(times[1].work.operations / times[1].work.bytes, 17.0 * 2 * 256 / 50);
  for (const ProductTime& time : times) EXPECT_GT(time.seconds.least, 0);
}

TEST_P(Profiling, StampsChangeNoToken) {
  constexpr int kSteps = 8;
  const std::vector prompt = engine::random_tokens(40, 1);
  engine::Options options = engine::options_for(backend());
  options.sequences = 2;
  const auto generate = [&] {
    const engine::LoadedModel loaded(engine::random_model("tiny"), options);
    engine::Drafting drafting = options.drafting;
    drafting.most = drafting.is_on ? 2 : 0;
    Rehearsal rehearsal(loaded, drafting);
    rehearsal.start(0, engine::random_tokens(5, 2));
    rehearsal.start(1, prompt);
    const ops::Program program = rehearsal.step(2);
    const Laps laps(program.size(), 3);
    for (int step = 0; step < kSteps; ++step) {
      Stopwatch watch(loaded.device(), program, laps.runs().at(step));
      rehearsal.ready_step(2);
      watch.run();
      rehearsal.land_step(2);
    }
    const std::span tokens = rehearsal.sequence(1).tokens().first(prompt.size() + kSteps + 1);
    return std::vector(tokens.begin(), tokens.end());
  };
  const std::vector text = generate();
  {
    const engine::LoadedModel loaded(engine::random_model("tiny"), options);
    support::Evaluator evaluator(loaded, text);
    evaluator.next(32, ops::Phase::prefill);
    evaluator.next(7, ops::Phase::decode);
    for (size_t position = prompt.size(); position < text.size(); ++position) {
      const std::vector logits = evaluator.next(1, ops::Phase::decode);
      EXPECT_EQ(std::ranges::max_element(logits) - logits.begin(), text[position]) << position;
    }
  }
  options.drafting = {.is_on = true, .file = engine::random_head("tiny")};
  options.caches_experts_on_cpu = true;
  options.expert_cache_per_layer = 6;
  EXPECT_EQ(generate(), text);
}

TEST_P(Profiling, CountsEveryMatrixOfADenseModelOnce) {
  const gguf::ModelFile& file = engine::random_model("tiny-llama");
  double expected = 0;
  for (const gguf::TensorInfo& tensor : file.tensors()) {
    const bool is_only_looked_up = tensor.name == "token_embd.weight" && file.find("output.weight") != nullptr;
    if (tensor.shape.size() == 2 && !is_only_looked_up) expected += static_cast<double>(tensor.bytes);
  }
  for (const PassProfile& pass : take_profile(options_for("tiny-llama", {1, 3, 24})).passes) {
    double bytes = 0;
    for (const auto& [kind, counted] : pass.stages)
      bytes += kind == "Inputs" || kind == "Attention" ? 0 : counted.work.bytes;
    EXPECT_EQ(bytes, expected) << pass.rows;
  }
}

TEST_P(Profiling, NamesTheStagesOfFlashNextWithDraftsAndACache) {
  Options options = options_for("tiny", {2, 24});
  options.engine.drafting = {.is_on = true, .file = engine::random_head("tiny"), .most = 2};
  options.engine.caches_experts_on_cpu = true;
  options.engine.expert_cache_per_layer = 6;
  options.device_work.lead = 3;
  const Profile profile = take_profile(options);
  EXPECT_EQ(profile.passes[0].rows, 6);
  for (const PassProfile& pass : profile.passes) {
    Counts counts = count_kinds(pass);
    EXPECT_EQ(counts["Drafts"] > 0, pass.phase == ops::Phase::decode);
    EXPECT_GT(counts["Draft head's cache"], 3);
    const int layers = counts["Experts"];
    EXPECT_EQ(counts["DeltaNet"] + counts["Attention"], layers);
    EXPECT_EQ(counts["Indexer"], counts["Attention"]);
    for (const char* kind : {"Projections in", "Projection out", "Router"}) EXPECT_EQ(counts[kind], layers) << kind;
    EXPECT_GE(counts["Expert loads"], layers);
    EXPECT_EQ(counts["Mixer"], 2 * layers + 1);
    EXPECT_EQ(counts["PLE"], 2);
    EXPECT_EQ(counts["Output"], 1);
    EXPECT_EQ(counts["Sampling"], 1);
    EXPECT_EQ(counts["Feed-forward"], 0);
  }
}

TEST_P(Profiling, NamesGemmasStagesAndEndsItsChunkWithItsLastCache) {
  const Profile profile = take_profile(options_for("tiny-gemma4", {1, 24}));
  for (const auto& [pass, layers] : {std::pair(0, 6), std::pair(1, 4)}) {
    Counts counts = count_kinds(profile.passes[pass]);
    for (const char* kind : {"Projections in", "Attention", "Projection out"}) EXPECT_EQ(counts[kind], layers) << kind;
    EXPECT_EQ(counts["Feed-forward"], 2 * layers);
    EXPECT_EQ(counts["PLE"], 2 * layers + 1);
    EXPECT_EQ(counts["Output"], pass == 0 ? 2 : 0);
  }
}

}  // namespace
}  // namespace headway::bench
