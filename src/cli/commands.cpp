#include "cli/commands.h"

#include <fmt/core.h>

#include <cstdio>

#include "bench/measure.h"
#include "bench/report_files.h"
#include "bench/reports.h"
#include "cli/progress_bar.h"
#include "cli/stop_signals.h"

namespace headway::cli {

void execute(const Notice& notice) { fmt::print("{}", notice.text); }

void execute(synth::Options options) {
  const StopSignals signals;  // so that unfinished files are removed
  ProgressBar bar("Writing");
  options.progress = [&](std::uint64_t written, std::uint64_t total) {
    StopSignals::check();
    bar.show(static_cast<double>(written) / static_cast<double>(total));
  };
  fmt::print("{}\n", synth::write_model(options).string());
}

void execute(const bench::Options& options) {
  const bench::ReportFiles files(options.folder);
  const bench::Results results = bench::measure(options);
  fmt::print("{}", bench::text_report(results));
  std::fflush(stdout);  // before the log goes on
  files.write(results);
}

}  // namespace headway::cli
