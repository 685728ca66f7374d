if(NOT HEADWAY_SYSTEM STREQUAL "linux")
  return()
endif()

headway_test(faults headway_server headway_bench headway_engine headway_synth headway_cpu headway_cuda)
set(open _ZN7headway3cpu11open_deviceEi)                          # cpu::open_device
set(begin _ZN7headway3cpu7executeERKNS_3ops5BeginERKNS0_7ContextE) # cpu::execute, for ops::Begin
target_compile_definitions(faults_test PRIVATE HEADWAY_OPEN_SYMBOL="${open}" HEADWAY_BEGIN_SYMBOL="${begin}")
target_link_options(faults_test PRIVATE LINKER:--wrap=madvise,--wrap=mmap,--wrap=${open},--wrap=${begin})
