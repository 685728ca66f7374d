headway_test(tables headway_tables)

set(spied_on_linux madvise)
set(spied_on_posix posix_madvise)
set(spied_on_windows __imp_GetProcAddress)
target_link_options(tables_test PRIVATE LINKER:--wrap=${spied_on_${HEADWAY_SYSTEM}})

if(HEADWAY_SYSTEM STREQUAL "linux")
  target_link_options(tables_test PRIVATE LINKER:--wrap=syscall) # for process_madvise
  add_test(NAME tables_without_batches COMMAND tables_test --gtest_filter=*Gather*)
  set_tests_properties(tables_without_batches PROPERTIES ENVIRONMENT HEADWAY_TEST_REFUSE_BATCHES=1)
endif()
