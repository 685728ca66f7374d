headway_layer(bench PUBLIC headway_engine headway_synth PRIVATE headway_cpu headway_httplib)

# While a request is timed, this layer only stores what arrives.
target_compile_options(headway_bench PRIVATE -O1)
