#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ops/device.h"

namespace headway::cuda {

/// Why card number `index` cannot be used (no CUDA in this build, no driver, no such card), or nothing if it can.
std::optional<std::string> why_unavailable(int index);

/// The CUDA backend on card number `index`.
std::unique_ptr<ops::Device> open_device(int index);

}  // namespace headway::cuda
