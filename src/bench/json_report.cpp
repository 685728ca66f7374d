#include <nlohmann/json.hpp>

#include "bench/figures.h"
#include "bench/reports.h"
#include "bench/summary.h"

namespace headway::bench {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }
Json or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }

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
  return {{"table_cached_share", or_null(sample.table_cached_share)},
          {"steps_queued", or_null(sample.steps_queued)},
          {"graph_launches", or_null(sample.graph_launches)},
          {"tokens", sample.completion.tokens},
          {"arrivals_ms", sample.completion.arrivals_ms}};
}

Json describe(const Series& series, const Results& results) {
  const auto difference = first_difference(series, reference_of(series, results));
  Json json{
      {"setup", series.setup},
      {"sampler", sampler_name(series)},
      {"table", or_null(table_name(series))},
      {"digest", digest_of(series)},
      {"first_difference", difference ? Json{{"repeat", difference->repeat}, {"token", difference->token}} : Json()},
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
      {"seed", workload.seed},
      {"model_storage", or_null(results.model_storage)},
      {"table_storage", or_null(results.table_storage)},
      {"notes", summarise(results).notes},
  };
  for (const ServerRecord& server : results.servers) json["setups"].push_back(describe(server));
  for (const Series& series : results.series) json["series"].push_back(describe(series, results));
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace headway::bench
