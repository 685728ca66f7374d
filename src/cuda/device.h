#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ops/device.h"

namespace headway::cuda {

/// Why card number `index` cannot be used (no CUDA in this build, no driver, no such card), or nothing if it can.
std::optional<std::string> why_unavailable(int index);

/// The most that opening a card takes of its memory.
inline constexpr size_t kLargestContextBytes = size_t{768} << 20;

/// Device::working_bytes without a card, or nothing if this build has no CUDA backend.
std::optional<size_t> imagined_working_bytes(const ops::Program& program);

/// The CUDA backend on card number `index`.
std::unique_ptr<ops::Device> open_device(int index);

}  // namespace headway::cuda
