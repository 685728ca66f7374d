#include "bench/device/formats.h"

#include <fmt/core.h>

#include "bench/device/products.h"
#include "bench/figures.h"
#include "bench/report_json.h"
#include "engine/loaded_model.h"

namespace headway::bench {
namespace {

double bits_per_value(quant::Format format) { return 8.0 * quant::block_bytes(format) / quant::block_values(format); }

/// Decode is bound by the weights' bytes, and prefill by arithmetic.
double rate_of(const ProductTime& time) {
  return phase_for(time.rows) == ops::Phase::decode ? time.bytes_per_second() : time.operations_per_second();
}

}  // namespace

Reports compare_formats(const Options& options) {
  const DeviceWork& work = options.device_work;
  const auto device = engine::open_device(options.engine);
  const std::vector times = time_products(*device, work.formats, work.rows, work.matrix, options.workload.repeats);
  const std::string reference = quant::name(work.formats.front());

  Summary::Table table{"Rates", {{"Format", "Bits"}}};
  for (const int rows : work.rows) {
    const bool decodes = phase_for(rows) == ops::Phase::decode;
    table.rows.front().push_back(fmt::format("{} row{}, {}", rows, rows == 1 ? "" : "s", decodes ? "GB/s" : "GFLOP/s"));
    table.rows.front().push_back("Of " + reference);
  }
  Json json{{"device", device->name()}, {"matrix_mib", work.matrix.mebibytes}, {"matrix_width", work.matrix.width}};
  for (size_t index = 0; index < times.size(); ++index) {
    const ProductTime& time = times[index];
    const size_t column = index % work.rows.size();
    const double share = rate_of(time) / rate_of(times[column]);
    if (column == 0) table.rows.push_back({quant::name(time.format), to_text(bits_per_value(time.format), 2)});
    table.rows.back().push_back(to_text(rate_of(time) / 1e9, 1));
    table.rows.back().push_back(to_text(100 * share, 0) + '%');
    const auto& [least, median, most] = time.seconds;
    json["products"].push_back({{"format", quant::name(time.format)},
                                {"rows", time.rows},
                                {"bytes", time.work.bytes},
                                {"operations", time.work.operations},
                                {"seconds", {{"min", least}, {"median", median}, {"max", most}}},
                                {"bytes_per_second", time.bytes_per_second()},
                                {"operations_per_second", time.operations_per_second()},
                                {"of_q8_0", share}});
  }

  const Summary summary{
      .title = "Headway bench: block formats",
      .facts = {{"Device", device->name()},
                {"Matrix",
                 fmt::format("{} MiB of random blocks, {} columns", work.matrix.mebibytes, work.matrix.width)}},
      .tables = {std::move(table)},
      .notes = {"Each rate is the median of the repeats. GB/s counts the weights, once for all rows."}};
  return {text_report(summary), file_text(json), html_report(summary)};
}

}  // namespace headway::bench
