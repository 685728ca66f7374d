#include "bench/measure.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "bench/client.h"
#include "bench/figures.h"
#include "bench/local_server.h"
#include "bench/prompts.h"
#include "bench/subject.h"

namespace headway::bench {
namespace {

// Short, since the table's pages that it reads stay mapped.
constexpr int kWarmUpPromptTokens = 512;
constexpr int kWarmUpOutputTokens = 16;

Counters increase(const Counters& before, Counters after) {
  for (const auto& [name, value] : before) {
    if (const auto found = after.find(name); found != after.end()) found->second -= value;
  }
  return after;
}

std::vector<RequestKind> list_kinds(const Workload& workload) {
  std::vector<RequestKind> kinds{{"greedy"}};
  if (workload.also_sampled) kinds.push_back({"sampled", R"({"temperature":0.7,"top_k":20,"top_p":0.8,"min_p":0})"});
  for (size_t i = 0; i < workload.variants.size(); ++i) {
    kinds.push_back({fmt::format("variant {}", i + 1), workload.variants[i]});
  }
  return kinds;
}

std::vector<TableState> list_table_states(const Workload& workload, const Subject& subject) {
  if (!subject.why_no_cold_table().empty() || (!workload.cold && !workload.warm)) return {TableState::untouched};
  std::vector<TableState> states;
  if (workload.cold) states.push_back(TableState::cold);
  if (workload.warm) states.push_back(TableState::warm);
  return states;
}

Results empty_results(const Options& options, const Subject& subject, std::span<const Setup> setups) {
  Results results{.model = subject.name(),
                  .stand_in = subject.is_stand_in(),
                  .url = options.url,
                  .workload = options.workload,
                  .serve_flags = options.serve_flags,
                  .model_storage = subject.model_storage(),
                  .table_storage = subject.table_storage(),
                  .why_no_cold_table = subject.why_no_cold_table(),
                  .kinds = list_kinds(options.workload)};
  for (const Setup& setup : setups) {
    results.servers.push_back({setup.name, setup.flags});
    for (const RequestKind& kind : results.kinds) {
      for (const TableState table : list_table_states(options.workload, subject)) {
        results.series.push_back({setup.name, kind.name, table});
      }
    }
  }
  return results;
}

class Benchmark {
 public:
  explicit Benchmark(const Options& options)
      : options_(options),
        subject_(options),
        setups_(options.url.empty() ? options.setups : std::vector<Setup>{{"server"}}),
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
    if (results_.series.front().table == TableState::cold) subject_.make_table_cold();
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
    const Client client(url);
    record.properties = read_properties(client.get("/props"));
    if (!vocabulary_size_) vocabulary_size_ = read_vocabulary_size(client.get("/v1/models"));
    if (!vocabulary_size_) fail("{} does not tell the size of its vocabulary; name the model's file as well", url);

    // A turn's prompts follow one another, so that they share no stretch of a stand-in's ladder while it lasts.
    const int streams = options_.workload.streams;
    int next_prompt = repeat * (1 + static_cast<int>(results_.kinds.size()) * streams);
    warm_up(client, next_prompt++);
    for (const RequestKind& kind : results_.kinds) {
      std::vector<Request> requests;
      for (int stream = 0; stream < streams; ++stream) requests.push_back(request(next_prompt++, kind));
      for (Series& series : results_.series) {
        if (series.setup != record.setup || series.kind != kind.name) continue;
        Sample sample = time_requests(client, requests, series.table);
        if (process != nullptr) sample.peak_ram_bytes = process->peak_memory();
        series.repeats.push_back(std::move(sample));
        log_progress(series);
      }
    }
  }

  void warm_up(const Client& client, int prompt_index) const {
    for (const RequestKind& kind : results_.kinds) {
      Request brief = request(prompt_index, kind);
      brief.prompt.resize(std::min(options_.workload.prompt_tokens, kWarmUpPromptTokens));
      brief.output_tokens = std::min(brief.output_tokens, kWarmUpOutputTokens);
      static_cast<void>(client.complete(std::vector(options_.workload.streams, brief)));
    }
  }

  [[nodiscard]] Request request(int prompt_index, const RequestKind& kind) const {
    const Workload& workload = options_.workload;
    return {make_prompt(workload, prompt_index, *vocabulary_size_, results_.stand_in), workload.output_tokens,
            workload.seed, kind.fields};
  }

  [[nodiscard]] Sample time_requests(const Client& client, std::span<const Request> requests, TableState table) const {
    Sample sample;
    if (table == TableState::cold) {
      sample.disk_tokens_per_second = subject_.time_disk();
      sample.table_cached_share = subject_.make_table_cold();
    }
    if (table == TableState::warm && !options_.workload.cold) static_cast<void>(client.complete(requests));
    const Counters before = read_counters(client.get("/metrics"));
    sample.streams = client.complete(requests);
    sample.counters = increase(before, read_counters(client.get("/metrics")));
    sample.device_memory_bytes = read_properties(client.get("/props")).device_memory_bytes;
    return sample;
  }

  /// Enough to be of use if the run is cut short.
  void log_progress(const Series& series) {
    const Sample& sample = series.repeats.back();
    const Spread gaps(gaps_ms(sample));
    const std::optional<double> idle = idle_microseconds(sample);
    const std::optional<double> accepted = acceptance(sample);
    log::info("[{}/{}] {}: prefill {:.1f}, decode {} tokens/s; median gap {:.2f}, worst {:.2f} ms{}{}",
              ++requests_done_, results_.series.size() * options_.workload.repeats, request_label(series),
              *prefill_rate(options_.workload, sample), to_text(decode_rate(options_.workload, sample), 1), gaps.median,
              gaps.most, idle ? fmt::format("; idle {:.1f} µs a step", *idle) : "",
              accepted ? fmt::format("; acceptance {:.3f}", *accepted) : "");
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
