// A program may hold code for several cards, and only the driver knows which it loads. So that code describes itself.

#include "cuda/warp_group.cuh"

namespace headway::cuda {
namespace {

#ifdef __CUDA_ARCH__
__device__ Build description{__CUDA_ARCH__ / 10, warp_group::kExists};
#else
__device__ Build description;
#endif

}  // namespace

Build loaded_build() {
  Build build{};
  require(cudaMemcpyFromSymbol(&build, description, sizeof build),
          "loading a kernel (was Headway built for this card?)");
  return build;
}

}  // namespace headway::cuda
