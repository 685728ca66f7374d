headway_test(ops headway_cpu headway_cuda)

# Most of the suite's time goes into the references' loops.
file(GLOB references CONFIGURE_DEPENDS reference_*.cpp)
set_source_files_properties(${references} PROPERTIES COMPILE_OPTIONS -O3)
