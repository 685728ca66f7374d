find_package(hwy REQUIRED)
headway_layer(cpu PUBLIC headway_ops headway_os PRIVATE hwy::hwy Threads::Threads)

# GCC notes an old ABI change for the wide registers that pass through the block templates, which are always inlined.
set_source_files_properties(simd/kernels.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)
