# The host's side of the CUDA backend, which needs the toolkit but no GPU.
if(HEADWAY_CUDA)
  headway_test(cuda headway_cuda CUDA::cudart_static)
endif()
