#include "bench/device/profile.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/log.h"
#include "bench/device/products.h"
#include "bench/device/rehearsal.h"
#include "bench/device/stage_kinds.h"
#include "bench/prompts.h"
#include "bench/subject.h"
#include "engine/draft_length.h"

namespace headway::bench {
namespace {

/// A kernel overlaps only the one before it, but a block's first product sends for the weights of its last.
constexpr int kLeadOnCards = 3;

Peak find_peak(ops::Device& device, const Options& options, int rows, std::optional<double> given,
               double (ProductTime::*rate)() const) {
  if (given) return {*given, "given"};
  constexpr std::array kPlainest{quant::Format::q8_0, quant::Format::f16};
  const std::vector times =
      time_products(device, kPlainest, {&rows, 1}, options.device_work.matrix, options.workload.repeats);
  const ProductTime& best = *std::ranges::max_element(times, {}, rate);
  return {(best.*rate)(), fmt::format("a {}-row product in {}", rows, quant::name(best.format))};
}

/// Before the model fills the device.
void find_peaks(const Options& options, Profile& profile) {
  const auto device = engine::open_device(options.engine);
  const DeviceWork& work = options.device_work;
  profile.bytes = find_peak(*device, options, 1, work.peak_bytes, &ProductTime::bytes_per_second);
  profile.operations = find_peak(*device, options, device->is_host() ? 512 : 4096, work.peak_operations,
                                 &ProductTime::operations_per_second);
}

/// The engine's options, with a sequence for each stream and room for every pass.
engine::Options fit_engine(const Options& options) {
  engine::Options fitted = options.engine;
  fitted.drafting = engine::feasible_drafting(fitted);
  fitted.unified_cache = false;
  fitted.sequences = 1;
  const int step_rows = 1 + fitted.drafting.most;
  const int steps = std::max(options.workload.output_tokens, 2 * kMaxLead + 2) + 1;
  int longest = 0;
  for (const int rows : options.device_work.rows) {
    if (rows > fitted.ubatch) fail("--rows {} is more than the ubatch of {}", rows, fitted.ubatch);
    const bool decodes = phase_for(rows) == ops::Phase::decode;
    if (decodes && rows * step_rows > ops::kMaxStepRows) {
      fail("a step has {} rows at most, too few for {} streams with {} drafts each", ops::kMaxStepRows, rows,
           step_rows - 1);
    }
    if (decodes) fitted.sequences = std::max(fitted.sequences, rows);
    longest = std::max(longest, decodes ? options.workload.prompt_tokens + steps * step_rows : rows);
  }
  const int needed = fitted.sequences * longest;
  fitted.context = fitted.context.value_or(needed);
  if (fitted.context < needed) fail("--ctx-size {} is less than the {} tokens of the passes", *fitted.context, needed);
  return fitted;
}

class Profiler {
 public:
  Profiler(const Options& options, const engine::Options& fitted, bool stand_in)
      : workload_(options.workload),
        stand_in_(stand_in),
        file_(options.model),
        loaded_(file_, fitted),
        rehearsal_(loaded_, engine::feasible_drafting(fitted, loaded_.expert_cache() != nullptr)),
        lead_(options.device_work.lead.value_or(device().is_host() ? 0 : kLeadOnCards)) {}

  [[nodiscard]] ops::Device& device() const { return loaded_.device(); }
  [[nodiscard]] int lead() const { return lead_; }

  PassProfile time_steps(int streams) {
    for (int stream = 0; stream < streams; ++stream) rehearsal_.start(stream, next_prompt(workload_.prompt_tokens));
    const ops::Program program = rehearsal_.step(streams);
    const Laps laps(program.size(), lead_);
    const Player play = [&](const std::function<void()>& run) {
      rehearsal_.ready_step(streams);
      run();
      rehearsal_.land_step(streams);
    };
    const std::vector routing = watch_routers(program, play);

    PassProfile pass{ops::Phase::decode, program.front().batch.rows, streams, rehearsal_.sequence(0).length()};
    pass.rounds = time_rounds(program, laps, std::max<size_t>(workload_.output_tokens / laps.runs().size(), 1), play);
    pass.end_position = rehearsal_.sequence(0).length();
    pass.stages = describe(program, (pass.first_position + pass.end_position) / 2, routing);
    return pass;
  }

  PassProfile time_chunks(int rows) {
    const ops::Program program = rehearsal_.chunk(rows);
    const Player play = [&](const std::function<void()>& run) {
      rehearsal_.ready_chunk(next_prompt(rows));
      run();
    };
    return {.phase = ops::Phase::prefill,
            .rows = rows,
            .end_position = rows,
            .stages = describe(program, 0, watch_routers(program, play)),
            .rounds = time_rounds(program, Laps(program.size(), lead_), workload_.repeats, play)};
  }

 private:
  /// Does what the host must do around one run of a program.
  using Player = std::function<void(const std::function<void()>& run)>;

  struct Routing {
    ops::Buffer logits;  // in shared memory; null unless the stage is of experts
    size_t count = 0;
  };

  std::vector<Token> next_prompt(int tokens) {
    Workload sized = workload_;
    sized.prompt_tokens = tokens;
    return make_prompt(sized, prompts_++, loaded_.model().vocabulary, stand_in_);
  }

  /// Copies out each stage's router logits, in a run that is also the warm-up.
  [[nodiscard]] std::vector<Routing> watch_routers(const ops::Program& program, const Player& play) const {
    std::vector<Routing> routing;
    ops::Program watched;
    for (const ops::Stage& stage : program) {
      watched.push_back(stage);
      Routing& own = routing.emplace_back();
      const auto* experts = std::get_if<ops::Experts>(&stage.op);
      if (experts == nullptr) continue;
      own.count = static_cast<size_t>(stage.batch.rows) * experts->count;
      own.logits = device().allocate_shared(own.count * sizeof(float));
      watched.push_back({stage.batch, ops::Fetch{own.logits.get(), experts->logits, own.count * sizeof(float)}});
    }
    play([&] {
      device().run(watched);
      device().synchronize();
    });
    return routing;
  }

  static std::vector<PassProfile::Stage> describe(const ops::Program& program, int position,
                                                  const std::vector<Routing>& routing) {
    std::vector<PassProfile::Stage> stages;
    for (const std::string_view kind : name_stages(program)) {
      const auto& [logits, count] = routing[stages.size()];
      const ops::Stage& stage = program[stages.size()];
      stages.push_back({kind, count_work(stage, position, {reinterpret_cast<const float*>(logits.get()), count})});
    }
    return stages;
  }

  /// The runs take turns, so a drift in the device's speed reaches them all.
  [[nodiscard]] std::vector<Laps::Times> time_rounds(const ops::Program& program, const Laps& laps, size_t count,
                                                     const Player& play) const {
    std::vector<Stopwatch> watches;
    watches.reserve(laps.runs().size());
    for (const std::vector<Window>& windows : laps.runs()) watches.emplace_back(device(), program, windows);
    std::vector<Laps::Times> rounds;
    while (rounds.size() < count) {
      std::vector<std::vector<double>> seconds;
      for (Stopwatch& watch : watches) play([&] { seconds.push_back(watch.run()); });
      rounds.push_back(laps.resolve(seconds));
    }
    return rounds;
  }

  const Workload& workload_;
  bool stand_in_;
  gguf::ModelFile file_;
  engine::LoadedModel loaded_;
  Rehearsal rehearsal_;
  int lead_;
  int prompts_ = 0;
};

}  // namespace

Profile take_profile(const Options& options) {
  const engine::Options fitted = fit_engine(options);
  const Subject subject(options);
  Profile profile{.model = subject.name(), .stand_in = subject.is_stand_in()};
  find_peaks(options, profile);

  Profiler profiler(options, fitted, profile.stand_in);
  profile.device = profiler.device().name();
  profile.driver = profiler.device().driver();
  profile.lead = profiler.lead();
  for (const int rows : options.device_work.rows) {
    const bool decodes = phase_for(rows) == ops::Phase::decode;
    log::info("timing {} with --rows {}", decodes ? "decode steps" : "prefill chunks", rows);
    profile.passes.push_back(decodes ? profiler.time_steps(rows) : profiler.time_chunks(rows));
  }
  return profile;
}

}  // namespace headway::bench
