#include "server/dialect.h"

#include <fmt/core.h>

#include <random>

namespace headway::server {

void Reply::keep_alive(std::string& out) { out += ":\n\n"; }

void Reply::fail(const HttpResponse& error, std::string& out) { append_event(out, error.body); }

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace headway::server
