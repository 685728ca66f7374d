#include "cli/commands.h"

#include <fmt/core.h>

#include <cstdio>

#include "base/error.h"
#include "base/log.h"
#include "bench/device/formats.h"
#include "bench/device/profile_report.h"
#include "bench/measure.h"
#include "bench/report_files.h"
#include "bench/reports.h"
#include "cli/draft_head.h"
#include "cli/progress_bar.h"
#include "cli/stop_signals.h"

namespace headway::cli {
namespace {

bench::Reports time_servers(bench::Options options) {
  if (options.may_skip_drafting && !find_draft_head(gguf::ModelFile(options.model))) {
    log::info("leaving out the setup mtp: the model has no draft head, and none lies beside it; -md names one");
    std::erase_if(options.setups, [](const bench::Setup& setup) { return setup.drafts; });
  }
  const bench::Results results = bench::measure(options);
  return {bench::text_report(results), bench::json_report(results), bench::html_report(results)};
}

bench::Reports time_stages(bench::Options options) {
  engine::Drafting& drafting = options.engine.drafting;
  if (drafting.is_on && !drafting.file) {
    const auto head = find_draft_head(gguf::ModelFile(options.model));
    if (!head) fail("the model has no draft head, and none lies beside it; -md names one");
    if (!head->empty()) drafting.file = head;
  }
  return bench::report_profile(bench::take_profile(options));
}

bench::Reports run_benchmark(const bench::Options& options) {
  if (options.device_work.profiles) return time_stages(options);
  if (!options.device_work.formats.empty()) return bench::compare_formats(options);
  return time_servers(options);
}

}  // namespace

void execute(const Notice& notice) { fmt::print("{}", notice.text); }

void execute(synth::Options options) {
  const StopSignals signals;  // so that unfinished files are removed
  ProgressBar bar("Writing");
  options.progress = [&](std::uint64_t written, std::uint64_t total) {
    StopSignals::check();
    bar.show(static_cast<double>(written) / static_cast<double>(total));
  };
  const std::filesystem::path first = synth::write_model(options);
  if (options.acceptance && !options.head_only) fmt::print("{}\n", synth::head_path(options).string());
  fmt::print("{}\n", first.string());
}

void execute(const bench::Options& options) {
  const bench::ReportFiles files(options.folder);
  const bench::Reports reports = run_benchmark(options);
  fmt::print("{}", reports.text);
  std::fflush(stdout);  // before the log goes on
  files.write(reports);
}

}  // namespace headway::cli
