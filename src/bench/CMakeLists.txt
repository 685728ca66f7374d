headway_layer(bench PUBLIC headway_models headway_synth)
target_include_directories(headway_bench SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})

# While a request is timed, this layer only stores what arrives.
target_compile_options(headway_bench PRIVATE -O1)
