#pragma once

#include <functional>
#include <memory>

#include "engine/options.h"
#include "engine/request.h"
#include "engine/status.h"

namespace headway::gguf {
class ModelFile;
}

namespace headway::engine {

/// A request's place in the engine. Destroying it cancels the request, and waits until the listener has had its last
/// call.
class Ticket {
 public:
  virtual ~Ticket() = default;
};

/// A loaded model that serves several requests at once, starting them in order of arrival, on a thread of its own.
/// Tokens in, tokens out.
class Engine {
 public:
  /// Hears the share of the weights loaded so far, from one thread at a time. It may throw to give up the load.
  using Progress = std::function<void(double)>;

  /// Loads the model and logs where it lies and which paths are active. `file` must outlive the engine.
  Engine(const gguf::ModelFile& file, const Options& options, const Progress& progress = {});
  /// Every ticket must be gone by now.
  ~Engine();

  /// Queues a request, or throws InvalidRequest. Safe on any thread.
  [[nodiscard]] std::unique_ptr<Ticket> submit(Request request, Listener& listener);

  /// The most positions of one request.
  [[nodiscard]] int context() const;
  [[nodiscard]] int sequences() const;
  [[nodiscard]] int trained_context() const;
  [[nodiscard]] int vocabulary() const;
  [[nodiscard]] int width() const;
  /// Why no request can be served: a stall, or for good a failed device or a damaged file. Safe on any thread.
  [[nodiscard]] std::optional<std::string> fault() const;
  /// Says so while a read or the device hangs. Requests may then neither advance nor end. Safe on any thread, and
  /// quick.
  [[nodiscard]] std::optional<std::string> stall() const;
  [[nodiscard]] const Setup& setup() const;
  /// Safe on any thread. A request is in the totals before its listener hears of its end.
  [[nodiscard]] Activity activity() const;

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace headway::engine
