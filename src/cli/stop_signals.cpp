#include "cli/stop_signals.h"

namespace headway::cli {

StopSignals::StopSignals() {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGINT);
  sigaddset(&signals_, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
}

void StopSignals::check() {
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1) throw Interrupted();
}

std::shared_ptr<void> StopSignals::let_through() const {
  pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  return {nullptr, [this](void*) { pthread_sigmask(SIG_BLOCK, &signals_, nullptr); }};
}

void StopSignals::wait() const {
  int received = 0;
  sigwait(&signals_, &received);
  pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
}

}  // namespace headway::cli
