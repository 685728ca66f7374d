#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <thread>

#include "bench/figures.h"
#include "bench/gap_plot.h"
#include "bench/prompts.h"
#include "bench/protocol.h"
#include "bench/reports.h"
#include "bench/subject.h"
#include "os/memory.h"
#include "os/process.h"
#include "os/storage.h"
#include "support/fails_with.h"
#include "support/temp_folder.h"
#include "synth/synth.h"

namespace headway::bench {
namespace {

using Times = std::vector<double>;
using Tokens = std::vector<Token>;

testing::AssertionResult holds(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

Completion read(const std::vector<Chunk>& stream, int output_tokens) { return read_completion(stream, output_tokens); }

TEST(Stream, TimesATokenByTheEndOfItsLine) {
  const Completion completion = read({{1, ": ping\n\ndata: {\"tok"},
                                      {5, "ens\":[7]}\r\n\r\n"},
                                      {8, "data:{\"tokens\":[8,9],\"stop\":false}\n\n"},
                                      {20, "data: {\"tokens\":[],\"stop\":true}\n\n"}},
                                     3);
  EXPECT_EQ(completion.tokens, (Tokens{7, 8, 9}));
  EXPECT_EQ(completion.arrivals_ms, (Times{5, 8, 8}));
  EXPECT_EQ(completion.gaps_ms(), (Times{3, 0}));
}

TEST(Stream, IsRefusedUnlessWhole) {
  const Chunk two{1, "data: {\"tokens\":[7,8]}\n\n"};
  const Chunk end{2, "data: {\"stop\":true,\"tokens_predicted\":2}\n\n"};
  EXPECT_FAILS_WITH(read({two}, 2), "broke off after 2 tokens");
  EXPECT_FAILS_WITH(read({two, end}, 5), "generated 2 tokens, not 5");
  EXPECT_FAILS_WITH(read({end}, 2), "too few token ids");
  EXPECT_FAILS_WITH(read({two, {2, "data: {\"error\":{\"message\":\"no rows\"}}\n"}}, 2), "no rows");
  EXPECT_FAILS_WITH(read({{1, "data: <html>\n"}}, 2), "<html>");
  EXPECT_FAILS_WITH(read({{1, "data: {\"tokens\":[\"a\"]}\n"}}, 2), "no whole number");
}

TEST(Replies, MayLackAnything) {
  for (const char* body : {"", "<html>", "[1]", R"({"build_info":3,"headway":{"paths":null},"data":"x"})"}) {
    const Properties properties = read_properties(body);
    EXPECT_TRUE(properties.build.empty() && properties.paths.empty() && !properties.device_memory_bytes) << body;
    EXPECT_FALSE(read_vocabulary_size(body)) << body;
  }
  const std::string metrics =
      "headway:a_total 1\n# HELP headway:b_total 5\nheadway:level 6\nother_total 7\nheadway:c_total\n"
      "headway:b_total{cause=\"x\"} 1.5e+06";
  EXPECT_EQ(read_counters(metrics), (Counters{{"headway:a_total", 1}, {"headway:b_total{cause=\"x\"}", 1.5e6}}));
}

TEST(Prompts, OnAStandInAreStretchesOfTheLadderThatLeaveRoomForTheOutput) {
  constexpr int kRungs = 191;
  const Workload workload{.prompt_tokens = 150, .output_tokens = 10};
  const Tokens first = make_prompt(workload, 0, 1024, true);
  const Tokens second = make_prompt(workload, 1, 1024, true);
  const int start = (first.front() - 256) / 4;
  for (int i = 0; i < workload.prompt_tokens; ++i) {
    ASSERT_EQ(first.at(i), 256 + 4 * ((start + i) % kRungs));
    ASSERT_EQ(second.at(i), 256 + 4 * ((start + 160 + i) % kRungs));
  }
}

TEST(Prompts, OtherwiseFollowTheSeedAndAvoidTheEndsOfTheVocabulary) {
  const Tokens prompt = make_prompt({}, 1, 80'000, false);
  EXPECT_EQ(prompt, make_prompt({}, 1, 80'000, false));
  EXPECT_NE(prompt, make_prompt({}, 2, 80'000, false));
  EXPECT_NE(prompt, make_prompt({.seed = 2}, 1, 80'000, false));
  EXPECT_GE(std::ranges::min(prompt), 10'000);
  EXPECT_LT(std::ranges::max(prompt), 50'000);
  EXPECT_GT(std::set(prompt.begin(), prompt.end()).size(), 3500U);
}

/// Five tokens, the first after 100 ms, with gaps of 1, 2, 3 and 4 times `unit_ms`.
Sample paced(double unit_ms, Tokens tokens = {1, 2, 3, 4, 5}) {
  const Times arrivals{100, 100 + unit_ms, 100 + 3 * unit_ms, 100 + 6 * unit_ms, 100 + 10 * unit_ms};
  return {.streams = {{std::move(tokens), arrivals}}};
}

Results two_setups() {
  return {.model = "m.gguf",
          .workload = {.prompt_tokens = 50, .output_tokens = 5},
          .kinds = {{"greedy"}},
          .servers = {{"baseline"}, {"overlap"}},
          .series = {{"baseline", "greedy", TableState::cold, {paced(4), paced(8), paced(2)}},
                     {"baseline", "greedy", TableState::warm, {paced(2), paced(2), paced(2)}},
                     {"overlap", "greedy", TableState::cold, {paced(2), paced(2), paced(2)}},
                     {"overlap", "greedy", TableState::warm, {paced(1), paced(1), paced(1)}}}};
}

std::optional<Spread> figure(const Results& results, size_t series, std::string_view key) {
  return spread_of(*std::ranges::find(all_figures(), key, &Figure::key), results.series.at(series), results);
}

TEST(Figures, FollowFromTheArrivals) {
  const Results results = two_setups();
  EXPECT_DOUBLE_EQ(figure(results, 0, "prefill_per_second")->median, 500);
  EXPECT_DOUBLE_EQ(figure(results, 0, "first_token_ms")->median, 100);
  EXPECT_DOUBLE_EQ(figure(results, 0, "decode_per_second")->least, 50);
  EXPECT_DOUBLE_EQ(figure(results, 0, "decode_per_second")->median, 100);
  EXPECT_DOUBLE_EQ(figure(results, 0, "decode_per_second")->most, 200);
  EXPECT_DOUBLE_EQ(figure(results, 3, "gap_p50_ms")->median, 2.5);
  EXPECT_DOUBLE_EQ(figure(results, 3, "gap_p90_ms")->median, 3.7);
  EXPECT_DOUBLE_EQ(figure(results, 3, "gap_worst_ms")->median, 4);
  EXPECT_FALSE(figure(results, 0, "peak_vram_mib"));
  EXPECT_TRUE(holds(text_report(results), "100.0 ±100.0"));
}

TEST(Figures, CompareTheSameRequestInTheSameRepeat) {
  const Results results = two_setups();
  EXPECT_DOUBLE_EQ(figure(results, 2, "decode_gain")->least, 1);
  EXPECT_DOUBLE_EQ(figure(results, 2, "decode_gain")->most, 4);
  EXPECT_DOUBLE_EQ(figure(results, 3, "decode_gain")->most, 2);
  EXPECT_DOUBLE_EQ(figure(results, 0, "decode_share_of_warm")->least, 0.25);
}

TEST(Figures, CompareAVariantWithThePlainRequestToTheSameServer) {
  Results results = two_setups();
  results.series.push_back({"baseline", "variant 1", TableState::cold, {paced(1), paced(1), paced(1)}});
  results.series.push_back({"overlap", "variant 1", TableState::cold, {paced(4), paced(4), paced(4)}});
  EXPECT_DOUBLE_EQ(figure(results, 5, "decode_share_of_greedy")->median, 0.5);
  EXPECT_FALSE(figure(results, 5, "decode_share_of_warm"));
}

TEST(Figures, FollowFromTheServersCounters) {
  Results results = two_setups();
  for (Sample& sample : results.series[0].repeats) {
    sample.counters = {{"headway:steps_queued_total", 5},
                       {"headway:graph_reuses_total", 4},
                       {"headway:steps_timed_total", 4},
                       {"headway:idle_between_steps_seconds_total", 10e-6},
                       {"headway:idle_waiting_for_rows_seconds_total", 2e-6},
                       {R"(headway:boundary_waits_total{cause="growth"})", 1},
                       {R"(headway:boundary_waits_total{cause="overlap_off"})", 2}};
  }
  EXPECT_DOUBLE_EQ(figure(results, 0, "graph_reuse")->median, 0.8);
  EXPECT_DOUBLE_EQ(figure(results, 0, "idle_per_step_us")->median, 3);
  EXPECT_DOUBLE_EQ(figure(results, 0, "boundary_waits")->median, 3);
  EXPECT_FALSE(figure(results, 1, "boundary_waits"));
}

TEST(Figures, CountSeveralStreamsWhileAllAreDecoding) {
  const Tokens tokens{1, 2, 3, 4, 5};
  const Sample sample{.streams = {{tokens, {10, 50, 110, 120, 130}}, {tokens, {100, 110, 120, 130, 200}}}};
  Results results{.workload = {.prompt_tokens = 50, .output_tokens = 5, .streams = 2},
                  .servers = {{"a"}, {"b"}},
                  .series = {{"a", "greedy", {}, {sample}}, {"b", "greedy", {}, {sample}}}};
  EXPECT_DOUBLE_EQ(figure(results, 0, "prefill_per_second")->median, 1000);
  EXPECT_DOUBLE_EQ(figure(results, 0, "decode_per_second")->median, 200);
  EXPECT_DOUBLE_EQ(figure(results, 0, "stream_per_second")->median, 4000.0 / 110);
  EXPECT_DOUBLE_EQ(figure(results, 0, "overall_per_second")->median, 50);
  EXPECT_DOUBLE_EQ(figure(results, 0, "gap_worst_ms")->median, 70);

  results.series[1].repeats[0].streams[1] = {{1, 2, 9, 4, 5}, {140, 150, 160, 170, 180}};
  EXPECT_FALSE(figure(results, 1, "decode_per_second"));
  EXPECT_TRUE(holds(text_report(results), "DIFFERS at token 3 of repeat 1, stream 2"));
}

TEST(Figures, HaveNoRateForAnOutputThatCameAllAtOnce) {
  Results results = two_setups();
  results.series[0].repeats[0] = paced(0);
  EXPECT_FALSE(figure(results, 0, "decode_per_second"));
  EXPECT_FALSE(figure(results, 2, "decode_gain"));
  EXPECT_FALSE(holds(html_report(results), "nan"));
}

TEST(Reports, NameTheFirstTokenThatDiffers) {
  Results results = two_setups();
  EXPECT_FALSE(holds(text_report(results), "DIFFERS"));
  results.series[3].repeats[1] = paced(1, {1, 2, 3, 9, 9});
  EXPECT_TRUE(holds(text_report(results), "DIFFERS at token 4 of repeat 2"));
  EXPECT_TRUE(holds(json_report(results), R"("first_difference":{"repeat":2,"stream":1,"token":4})"));
  EXPECT_EQ(digest_of(results.series[0]), digest_of(results.series[2]));
  EXPECT_NE(digest_of(results.series[0]), digest_of(results.series[3]));
}

TEST(Reports, SayWhenTheTableStayedCached) {
  Results results = two_setups();
  results.series[0].repeats[2].table_cached_share = 0.002;
  EXPECT_FALSE(holds(text_report(results), "not cold"));
  results.series[2].repeats[1].table_cached_share = 0.25;
  EXPECT_EQ(table_name(results.series[0]), "cold");
  EXPECT_EQ(table_name(results.series[2]), "not cold");
  EXPECT_TRUE(holds(text_report(results), "could not be made cold: up to 25.0%"));
}

TEST(Figures, CompareOnlyAColdPrefillWithTheDisk) {
  Results results = two_setups();
  for (const auto& [series, cached] : {std::pair(0, 0.01), std::pair(2, 0.5)}) {
    for (Sample& sample : results.series[series].repeats) {
      sample.table_cached_share = cached;
      sample.disk_tokens_per_second = 2000;
    }
  }
  EXPECT_DOUBLE_EQ(figure(results, 0, "prefill_share_of_disk").value().median, 0.25);
  EXPECT_FALSE(figure(results, 1, "prefill_share_of_disk"));
  EXPECT_FALSE(figure(results, 2, "prefill_share_of_disk"));
}

TEST(Requests, EndTheirPromptsWithAVariantsText) {
  const auto body = [](const char* fields) { return completion_body({.prompt = {1, 2, 3, 4}, .fields = fields}); };
  EXPECT_TRUE(holds(body("{}"), R"("prompt":[1,2,3,4])"));
  EXPECT_TRUE(holds(body(R"({"prompt":"<t>"})"), R"("prompt":[1,"<t>"])"));
  EXPECT_TRUE(holds(body(R"({"prompt":"<think>"})"), R"("prompt":["<think>"])"));
}

TEST(Plots, KeepAStallAmongManyGapsAndStaySmall) {
  Times gaps(100'000, 3);
  const std::string level = draw({"token", 0, 1, {{"a", gaps}}});
  gaps[54'321] = 4;  // within the same axis
  const std::string stalled = draw({"token", 0, 1, {{"a", gaps}}});
  EXPECT_NE(level, stalled);
  EXPECT_LT(stalled.size(), 10'000U);
}

TEST(Subject, MakesTheTableColdUnlessItIsMapped) {
  const support::TempFolder folder;
  const std::filesystem::path model = synth::write_model({.preset = "tiny", .folder = folder.path()});
  const Subject subject({.model = model, .engine = {.lazy_mode = models::LazyMode::on}});
  EXPECT_TRUE(subject.is_stand_in());
  EXPECT_EQ(subject.why_no_cold_table(), "");

  const gguf::ModelFile file(model);
  const gguf::TensorInfo& table = *file.find("per_layer_token_embd.weight");
  table.file->drop_from_cache(0, table.file->size());
  if (os::cached_share(*table.file, 0, table.file->size()) == 1) GTEST_SKIP() << "this file system keeps files in RAM";
  {
    const os::Mapping mapping(*table.file, table.offset, table.bytes);
    mapping.advise_random();  // single pages, since a large folio could reach over the table's ends
    EXPECT_GT(std::ranges::count(mapping.bytes(), std::byte{1}), 0);  // reads them all
    EXPECT_EQ(subject.make_table_cold(), 1);
  }
  EXPECT_LT(subject.make_table_cold(), 0.01);

  EXPECT_GT(subject.time_disk(), 0);
  EXPECT_GT(os::cached_share(*table.file, table.offset, table.bytes), 0.005);  // it has read rows
  EXPECT_LT(subject.make_table_cold(), 0.01);                                  // and left none mapped
}

TEST(Process, ReportsItsOutputAndItsEnd) {
  const os::Process process({"/bin/sh", "-c", "echo $WORD; echo two >&2; exit 3"}, {"WORD=one"});
  while (!process.ending()) std::this_thread::yield();
  EXPECT_EQ(process.ending(), "exit code 3");
  EXPECT_EQ(process.output(), "one\ntwo\n");
}

}  // namespace
}  // namespace headway::bench
