#include "cli/commands.h"

#include <fmt/ranges.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/log.h"
#include "bench/measure.h"
#include "bench/report_files.h"
#include "bench/reports.h"
#include "chat/translator.h"
#include "cli/progress_bar.h"
#include "cli/stop_signals.h"
#include "engine/engine.h"
#include "gguf/model_file.h"
#include "server/server.h"

namespace headway::cli {
namespace {

void log_settings(const Settings& settings) {
  if (!settings.serve_line.empty()) log::info("the same as: {}", settings.serve_line);
  if (!settings.idle_flags.empty()) log::info("nothing to do for {}", fmt::join(settings.idle_flags, ", "));
  if (!settings.unknown_variables.empty()) {
    log::warning("ignoring unsupported variables: {}", fmt::join(settings.unknown_variables, ", "));
  }
  if (!server::is_loopback(settings.server.host)) {
    log::warning("anyone who can reach {} can use this server", settings.server.host);
  }
}

std::unique_ptr<engine::Engine> load(const gguf::ModelFile& file, const engine::Options& options) {
  ProgressBar bar("Loading");
  return std::make_unique<engine::Engine>(file, options, [&](double share) {
    StopSignals::check();
    bar.show(share);
  });
}

/// An orderly shutdown waits for every connection and for the engine's pass, so a stalled client could hold it up at
/// will. The server has nothing to save.
void limit_shutdown_time() {
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    std::_Exit(EXIT_SUCCESS);
  }).detach();
}

}  // namespace

void execute(const Notice& notice) { fmt::print("{}", notice.text); }

void execute(const Settings& settings) {
  const StopSignals signals;
  if (settings.verbose) log::set_level(log::Level::debug);
  const gguf::ModelFile file(settings.model);

  // Made after the server, so that the port answers meanwhile, but declared before it, so that they outlive it.
  std::optional<chat::Translator> translator;
  std::unique_ptr<engine::Engine> engine;
  std::optional<server::ServedModel> model;

  server::Server server(settings.server, settings.engine.sequences);
  translator.emplace(file.metadata(), settings.chat);
  log_settings(settings);
  log::info("listening on {}; loading {}", server.url(), settings.model);
  try {
    engine = load(file, settings.engine);
    server.serve(model.emplace(server::ServedModel{settings.aliases, file, *translator, *engine}));
    log::info("ready at {}", server.url());
    signals.wait();
  } catch (const Interrupted&) {
    log::info("giving up the load");
  }
  limit_shutdown_time();
  log::info("shutting down");
}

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
