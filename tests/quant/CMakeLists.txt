headway_test(quant headway_quant)

# The GPU's loads pun types, and fault if they are less aligned than they claim. Here they trap.
set_source_files_properties(gpu_lanes_test.cpp PROPERTIES COMPILE_OPTIONS
  "-Wno-unknown-pragmas;-fno-strict-aliasing;-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
