if(NOT HEADWAY_SYSTEM STREQUAL "linux")
  return()
endif()

headway_test(faults headway_server headway_bench headway_engine headway_synth headway_cpu headway_cuda)
set(open_cpu _ZN7headway3cpu11open_deviceEi)                       # cpu::open_device
set(open_cuda _ZN7headway4cuda11open_deviceEi)                     # cuda::open_device
set(begin _ZN7headway3cpu7executeERKNS_3ops5BeginERKNS0_7ContextE) # cpu::execute, for ops::Begin
# os::advise_all_needed
set(advise _ZN7headway2os17advise_all_neededESt4spanIKS1_IKSt4byteLm18446744073709551615EELm18446744073709551615EE)
target_compile_definitions(faults_test PRIVATE
  HEADWAY_OPEN_CPU_SYMBOL="${open_cpu}" HEADWAY_OPEN_CUDA_SYMBOL="${open_cuda}" HEADWAY_BEGIN_SYMBOL="${begin}"
  HEADWAY_ADVISE_SYMBOL="${advise}")
target_link_options(faults_test PRIVATE
  LINKER:--wrap=${advise},--wrap=mmap,--wrap=${open_cpu},--wrap=${open_cuda},--wrap=${begin})
