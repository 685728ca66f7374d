#include "bench/measure.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "bench/client.h"
#include "bench/figures.h"
#include "bench/local_server.h"
#include "bench/prompts.h"
#include "bench/setups.h"
#include "bench/subject.h"

namespace headway::bench {
namespace {

// Short, since the table's pages that it reads stay mapped.
constexpr int kWarmUpPromptTokens = 512;
constexpr int kWarmUpOutputTokens = 16;

std::optional<double> increase(const std::string& before, const std::string& after, std::string_view counter) {
  const auto first = read_counter(before, counter);
  const auto last = read_counter(after, counter);
  return first && last ? std::optional(*last - *first) : std::nullopt;
}

Results empty_results(const Options& options, const Subject& subject, std::span<const Setup> setups) {
  Results results{.model = subject.name(),
                  .stand_in = subject.is_stand_in(),
                  .url = options.url,
                  .workload = options.workload,
                  .serve_flags = options.serve_flags,
                  .model_storage = subject.model_storage(),
                  .table_storage = subject.table_storage(),
                  .why_no_cold_table = subject.why_no_cold_table()};
  std::vector samplers{Sampler::greedy};
  if (options.workload.also_sampled) samplers.push_back(Sampler::sampled);
  const std::vector tables = results.why_no_cold_table.empty() ? std::vector{TableState::cold, TableState::warm}
                                                               : std::vector{TableState::untouched};
  for (const Setup& setup : setups) {
    results.servers.push_back({setup.name, setup.flags});
    for (const Sampler sampler : samplers) {
      for (const TableState table : tables) results.series.push_back({setup.name, sampler, table});
    }
  }
  return results;
}

class Benchmark {
 public:
  explicit Benchmark(const Options& options)
      : options_(options),
        subject_(options),
        setups_(options.url.empty() ? kSetups : std::vector<Setup>{{"server"}}),
        results_(empty_results(options, subject_, setups_)),
        vocabulary_size_(subject_.vocabulary_size()) {}

  Results run() && {
    for (int repeat = 0; repeat < options_.workload.repeats; ++repeat) {
      for (size_t setup = 0; setup < setups_.size(); ++setup) take_turn(setup, repeat);
    }
    return std::move(results_);
  }

 private:
  void take_turn(size_t setup, int repeat) {
    ServerRecord& record = results_.servers[setup];
    log::info("repeat {} of {}: {}", repeat + 1, options_.workload.repeats, record.setup);
    // Now, while none of our servers maps it. A fault also maps the cached pages around it, and those would stay.
    if (subject_.why_no_cold_table().empty()) subject_.make_table_cold();
    if (!options_.url.empty()) return send_requests(options_.url, nullptr, record, repeat);

    const LocalServer server(options_, setups_[setup]);
    try {
      send_requests(server.url(), &server.process(), record, repeat);
    } catch (const Error&) {
      server.require_running();  // its log says more than a broken connection
      throw;
    }
  }

  void send_requests(const std::string& url, const os::Process* process, ServerRecord& record, int repeat) {
    Client client(url);
    record.properties = read_properties(client.get("/props"));
    if (!vocabulary_size_) vocabulary_size_ = read_vocabulary_size(client.get("/v1/models"));
    if (!vocabulary_size_) fail("{} does not tell the size of its vocabulary; name the model's file as well", url);

    warm_up(client);
    for (Series& series : results_.series) {
      if (series.setup != record.setup) continue;
      const int prompt_index = 1 + 2 * repeat + (series.sampler == Sampler::sampled ? 1 : 0);
      Sample sample = time_request(client, request(prompt_index, series.sampler), series.table);
      if (process != nullptr) sample.peak_ram_bytes = process->peak_memory();
      series.repeats.push_back(std::move(sample));
      log_progress(series);
    }
  }

  void warm_up(Client& client) const {
    Request brief = request(0, Sampler::greedy);
    brief.prompt.resize(std::min(options_.workload.prompt_tokens, kWarmUpPromptTokens));
    brief.output_tokens = std::min(brief.output_tokens, kWarmUpOutputTokens);
    static_cast<void>(client.complete(brief));
  }

  [[nodiscard]] Request request(int prompt_index, Sampler sampler) const {
    const Workload& workload = options_.workload;
    return {make_prompt(workload, prompt_index, *vocabulary_size_, results_.stand_in), workload.output_tokens, sampler,
            workload.seed};
  }

  Sample time_request(Client& client, const Request& request, TableState table) const {
    Sample sample;
    if (table == TableState::cold) sample.table_cached_share = subject_.make_table_cold();
    const std::string before = client.get("/metrics");
    sample.completion = client.complete(request);
    const std::string after = client.get("/metrics");
    sample.steps_queued = increase(before, after, "headway:steps_queued_total");
    sample.graph_launches = increase(before, after, "headway:graph_launches_total");
    sample.device_memory_bytes = read_properties(client.get("/props")).device_memory_bytes;
    return sample;
  }

  void log_progress(const Series& series) {
    const Sample& sample = series.repeats.back();
    log::info("[{}/{}] {}: prefill {:.1f}, decode {:.1f} tokens/s", ++requests_done_,
              results_.series.size() * options_.workload.repeats, request_label(series),
              prefill_rate(options_.workload, sample), decode_rate(options_.workload, sample));
  }

  const Options& options_;
  Subject subject_;
  std::vector<Setup> setups_;
  Results results_;
  std::optional<int> vocabulary_size_;
  int requests_done_ = 0;
};

}  // namespace

Results measure(const Options& options) { return Benchmark(options).run(); }

}  // namespace headway::bench
