#include "bench/figures.h"
#include "bench/report_json.h"
#include "bench/reports.h"
#include "bench/summary.h"

namespace headway::bench {
namespace {

Json describe(const ServerRecord& server) {
  const Properties& properties = server.properties;
  Json paths = Json::array();
  for (const auto& [name, active, reason] : properties.paths) {
    paths.push_back({{"name", name}, {"active", active}, {"reason", or_null(reason)}});
  }
  return {{"name", server.setup},
          {"flags", server.flags},
          {"build", or_null(properties.build)},
          {"device", or_null(properties.device)},
          {"driver", or_null(properties.driver)},
          {"paths", paths}};
}

Json describe(const Sample& sample) {
  Json json{{"table_cached_share", or_null(sample.table_cached_share)}, {"counters", sample.counters}};
  for (const auto& [tokens, arrivals_ms, drafted, accepted] : sample.streams) {
    json["streams"].push_back(
        {{"tokens", tokens}, {"arrivals_ms", arrivals_ms}, {"drafted", drafted}, {"accepted", accepted}});
  }
  return json;
}

Json describe(const std::optional<Difference>& difference) {
  if (!difference) return nullptr;
  return {{"repeat", difference->repeat}, {"stream", difference->stream}, {"token", difference->token}};
}

Json describe(const Series& series, const Results& results) {
  Json json{
      {"setup", series.setup},
      {"request", series.kind},
      {"table", or_null(table_name(series))},
      {"digest", digest_of(series)},
      {"first_difference", describe(first_difference(series, reference_of(series, results)))},
  };
  for (const Figure& figure : all_figures()) {
    const std::optional<Spread> spread = spread_of(figure, series, results);
    json["figures"][std::string(figure.key)] =
        spread ? Json{{"min", spread->least}, {"median", spread->median}, {"max", spread->most}} : Json();
  }
  for (const Sample& sample : series.repeats) json["repeats"].push_back(describe(sample));
  return json;
}

}  // namespace

std::string json_report(const Results& results) {
  const Workload& workload = results.workload;
  Json json{
      {"model", or_null(results.model)},
      {"stand_in", results.model.empty() ? Json() : Json(results.stand_in)},
      {"url", or_null(results.url)},
      {"serve_flags", results.serve_flags},
      {"prompt_tokens", workload.prompt_tokens},
      {"output_tokens", workload.output_tokens},
      {"streams", workload.streams},
      {"seed", workload.seed},
      {"model_storage", or_null(results.model_storage)},
      {"table_storage", or_null(results.table_storage)},
      {"notes", summarise(results).notes},
  };
  for (const RequestKind& kind : results.kinds) json["requests"][kind.name] = Json::parse(kind.fields);
  for (const ServerRecord& server : results.servers) json["setups"].push_back(describe(server));
  for (const Series& series : results.series) json["series"].push_back(describe(series, results));
  return file_text(json);
}

}  // namespace headway::bench
