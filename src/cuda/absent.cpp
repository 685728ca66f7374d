// Takes the place of the CUDA backend in a build without it.

#include "base/error.h"
#include "cuda/device.h"

namespace headway::cuda {
namespace {

constexpr const char* kReason = "this build has no CUDA backend (nvcc was not found, or HEADWAY_CUDA was off)";

}  // namespace

std::optional<std::string> why_unavailable(int /*index*/) { return kReason; }

std::optional<size_t> imagined_working_bytes(const ops::Program& /*program*/) { return std::nullopt; }

std::unique_ptr<ops::Device> open_device(int index) { fail("cannot use CUDA{}: {}", index, kReason); }

}  // namespace headway::cuda
