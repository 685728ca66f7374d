#pragma once

#include <vector>

#include "server/http.h"

namespace headway::server {

/// The files of the page at /. They need neither a key nor a model, and tell nothing of the server.
std::vector<Route> page_routes();

}  // namespace headway::server
