// The commands `serve` and `run`.

#include <fmt/ranges.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/log.h"
#include "chat/translator.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "cli/stop_signals.h"
#include "cuda/device.h"
#include "engine/engine.h"
#include "gguf/model_file.h"
#include "hub/fetch.h"
#include "models/keys.h"
#include "os/limits.h"
#include "server/server.h"

namespace headway::cli {
namespace {

bool will_use_gpu(engine::DeviceChoice choice) {
  using enum engine::DeviceChoice::Kind;
  return choice.kind == cuda || (choice.kind == automatic && !headway::cuda::why_unavailable(choice.index));
}

std::string_view name_of(models::LoadMode mode) {
  return mode == models::LoadMode::mmap ? "mmap" : mode == models::LoadMode::mlock ? "mlock" : "none";
}

/// The engine and the translator log the settings that they decide.
void log_settings(const Settings& settings) {
  if (!settings.serve_line.empty()) log::info("the same as: {}", settings.serve_line);
  log::info("settings: ubatch {}, threads {}, load mode {}, API keys {}", settings.engine.ubatch,
            settings.engine.threads.value_or(os::usable_cores()), name_of(settings.engine.load_mode),
            settings.server.api_keys.size());
  if (!settings.overruled.empty()) log::info("overruled: {}", fmt::join(settings.overruled, ", "));
  log_remarks(settings.remarks);
  if (!settings.unknown_variables.empty()) {
    log::warning("ignoring unsupported variables: {}", fmt::join(settings.unknown_variables, ", "));
  }
  if (!server::is_loopback(settings.server.host) && settings.server.api_keys.empty()) {
    log::warning("anyone who can reach {} can use this server; --api-key restricts it", settings.server.host);
  }
}

std::filesystem::path locate_model(const Settings& settings, const StopSignals& signals) {
  if (settings.hub.repo.empty()) return settings.model;
  // A download may be waiting for the network or for a lock, and loses nothing if it is killed.
  const auto fatal = signals.let_through();
  ProgressBar bar("Downloading");
  return hub::fetch(settings.hub, [&](double share) { bar.show(share); });
}

std::unique_ptr<engine::Engine> load(const gguf::ModelFile& file, const Settings& settings) {
  engine::Options options = settings.engine;
  if (!settings.fit_context && !options.context) options.context = models::Keys(file.metadata()).trained_context();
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

void serve(const Settings& settings) {
  const StopSignals signals;
  refuse_unsupported(settings.remarks, will_use_gpu(settings.engine.device));

  // Made after the server, so that the port answers meanwhile, but declared before it, so that they outlive it.
  std::optional<gguf::ModelFile> file;
  std::optional<chat::Translator> translator;
  std::unique_ptr<engine::Engine> engine;
  std::optional<server::ServedModel> model;

  server::Server server(settings.server, settings.engine.sequences);
  file.emplace(locate_model(settings, signals));
  translator.emplace(file->metadata(), settings.chat);
  log_settings(settings);
  log::info("listening on {}; loading {}", server.url(), file->path().string());
  try {
    engine = load(*file, settings);
    server.serve(model.emplace(server::ServedModel{settings.aliases, *file, *translator, *engine}));
    log::info("ready at {}", server.url());
    signals.wait();
  } catch (const Interrupted&) {
    log::info("giving up the load");
  }
  limit_shutdown_time();
  log::info("shutting down");
}

}  // namespace

void execute(const Settings& settings) {
  log::set_level(settings.log_level);
  if (!settings.log_file.empty()) log::copy_to_file(settings.log_file);
  try {
    serve(settings);
  } catch (const std::exception& error) {
    log::write_to_file(error.what());
    throw;
  }
}

}  // namespace headway::cli
