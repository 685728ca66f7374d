# headway_layer(<name> [SOURCES files...] [PUBLIC libraries...] [PRIVATE libraries...])
# Builds the current folder as the library headway_<name>, by default from every .cpp file in and below it.
function(headway_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(headway_${name} STATIC ${arg_SOURCES})
  target_include_directories(headway_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(headway_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# headway_test(<name> libraries...)
# Builds every .cpp file of the current folder into the GoogleTest program <name>_test.
function(headway_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  # The sources come first, since a test header may have the same path as one of theirs.
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O1)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
