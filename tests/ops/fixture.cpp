#include "fixture.h"

#include <array>

#include "base/error.h"

namespace headway::op_test {
namespace {

constexpr int kFullStep = ops::kMaxStepRows;
constexpr int kSequences = 3;

Schedules decode_sequences(int rows) {
  return {Schedule().decode_to(rows, 1), Schedule().decode(2).decode(3).decode(5).decode_to(rows, kFullStep),
          // The first guess fills a block of the indexer, which is then reopened. The third fills the log.
          Schedule().guess(5, 2).guess(4, 1, 4).guess(kFullStep, 3, kFullStep).decode_to(rows, 4),
          Schedule().wander_to(rows, 1), Schedule().wander_to(rows, 2)};
}

Schedules prefill_sequences(int rows) {
  Schedules schedules{
      Schedule().prefill(rows),
      Schedule().prefill(1).prefill(2).prefill(1).prefill(17).prefill(rows - 21),
      Schedule().prefill(rows - 9).decode(1).guess(4, 2).decode_to(rows, 3),
      Schedule().prefill(6).guess(5, 1, 3).prefill(1).decode(2).decode(3, 2).prefill(rows - 13),
      Schedule().decode(kFullStep).decode(kFullStep, kFullStep).prefill(rows - ops::kLogRows),
  };
  for (const int edge : {63, 64, 65, 128}) {
    if (edge < rows) schedules.push_back(Schedule().prefill(edge).prefill(rows - edge));
  }
  return schedules;
}

void expect_independent_sequences(const std::string& name, Rig& rig, const Stages& stages, const Schedule& usual,
                                  bool decoding) {
  const auto play_alone = [&](int sequence) { return rig.play(stages, usual, Launch::direct, sequence); };
  std::vector<Outputs> alone;
  for (int sequence = 0; sequence < rig.sequences; ++sequence) {
    rig.reset_states();
    alone.push_back(play_alone(sequence));
  }
  const auto expect_as_alone = [&](int sequence, const Outputs& outputs, const std::string& how) {
    const Verdict verdict = compare_bits(outputs, alone[sequence]);
    if (verdict) ADD_FAILURE() << fmt::format("{}, sequence {} {}: {}", name, sequence, how, verdict->text);
  };
  if (!decoding) return expect_as_alone(1, play_alone(1), "after another");
  for (const int part_rows : {1, 5}) {
    rig.reset_states();
    const std::vector<Outputs> together = rig.play_together(stages, part_rows);
    for (int sequence = 0; sequence < rig.sequences; ++sequence) {
      expect_as_alone(sequence, together[sequence], fmt::format("in shared steps of {} rows each", part_rows));
    }
  }
}

}  // namespace

std::span<const std::unique_ptr<ops::Device>> other_processors() {
  static const std::array devices{cpu::open_device(1), cpu::open_device(support::kCpuThreads + 1)};
  return devices;
}

void expect_each(const std::string& name, Rig& rig, const Stages& stages, const Schedules& schedules,
                 const std::function<Verdict(const Outputs&)>& judge, Launch launch) {
  std::string first_fault;
  std::string failed;
  size_t failures = 0;
  for (const Schedule& schedule : schedules) {
    Verdict verdict;
    try {
      rig.reset_states();
      verdict = judge(rig.play(stages, schedule, launch));
    } catch (const Error& error) {
      verdict = {error.what()};
    }
    if (!verdict) continue;
    failed += fmt::format(" [{}]", schedule.name());
    if (++failures > 1) continue;
    first_fault = verdict->text;
    if (verdict->row && schedule.passes().size() > 1) first_fault += "; in " + schedule.describe(*verdict->row);
  }
  if (failures == 0) return;
  const std::string depth = rig.origin > 0 ? fmt::format(", from position {}", rig.origin) : "";
  ADD_FAILURE() << fmt::format("{}{}: {} of {} runs fail:{}\n  {}", name, depth, failures, schedules.size(), failed,
                               first_fault);
}

void expect_close(const std::string& name, Rig& rig, const ops::Op& op, const Schedules& schedules,
                  const Expected& expected, const std::vector<double>& tolerances) {
  expect_each(name, rig, {op}, schedules, [&](const Outputs& outputs) {
    Verdict verdict;
    for (size_t i = 0; i < expected.size() && !verdict; ++i) verdict = compare(outputs[i], expected[i], tolerances[i]);
    return verdict;
  });
}

Schedules OpTest::single_passes(int rows) {
  Schedules schedules;
  for (const int size : decoding() ? std::vector{1, 2, 3, 5} : std::vector{1, 17, 100}) {
    if (size < rows) schedules.push_back(one_pass(size));
  }
  schedules.push_back(one_pass(rows));
  return schedules;
}

Schedules OpTest::sequences(int rows) { return decoding() ? decode_sequences(rows) : prefill_sequences(rows); }

void OpTest::expect_same_bits(const std::string& name, const std::function<Stages(Rig&)>& build, int origin) {
  constexpr int kRows = kSequenceRows;
  const Schedule usual = decoding() ? Schedule().decode_to(kRows, 7) : Schedule().prefill(kRows - 13).prefill(13);
  Rig rig(device(), kRows, origin, kSequences);
  const Stages stages = build(rig);
  const Outputs first = rig.play(stages, usual, Launch::stage_by_stage);
  const auto same = [&](const Outputs& outputs) { return compare_bits(outputs, first); };

  if (const Verdict verdict = same(rig.play(stages, usual))) {
    ADD_FAILURE() << name << ", run again over its own state: " << verdict->text;
  }
  expect_each(name + ", recorded", rig, stages, {usual}, same, Launch::recorded);
  if (decoding()) {
    Schedule every_size;
    for (const int size : {4, 6, 8, 9, 12, 13, 15, kFullStep}) every_size.decode(size);
    Schedules regrouped = decode_sequences(kRows);
    regrouped.push_back(every_size);
    expect_each(name + ", regrouped", rig, stages, regrouped, same);
  }
  expect_independent_sequences(name, rig, stages, usual, decoding());
  if (on_gpu()) return;
  for (const auto& processor : other_processors()) {
    Rig other(*processor, kRows, origin, kSequences);
    expect_each(name + ", on " + processor->name(), other, build(other), {usual}, same);
  }
}

}  // namespace headway::op_test
