find_package(hwy REQUIRED)
headway_layer(cpu PUBLIC headway_ops headway_os hwy::hwy PRIVATE Threads::Threads)

# GCC notes an old ABI change for the wide registers that pass through the block templates, which are always inlined.
set_source_files_properties(simd/kernels.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)

# Watching every load of the arithmetic would make the pipeline's tests some ten times slower.
if(HEADWAY_SANITIZER STREQUAL thread)
  set_property(SOURCE simd/kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread -O2)
endif()
