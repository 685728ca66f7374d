#pragma once

#include <memory>

#include "ops/device.h"

namespace headway::cpu {

/// The CPU backend, with `threads` workers.
std::unique_ptr<ops::Device> open_device(int threads);

}  // namespace headway::cpu
